"""From the rows of an items file to products: variants, repeated ids, prices and what can be bought."""

from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property

import polars as pl

from training.files.arguments import FileOptions
from training.files.columns import Roles, named
from training.files.rows import ROW, read_rows, refuse_if_empty, require_columns
from training.files.summary import LINE, FileReport
from training.files.values import NULLS, flags, identifiers, is_placeholder, map_distinct, numbers

# Columns worked out here. Like `LINE`, they cannot clash with a file's.
ID, VARIANT, PRICE, IN_STOCK, PUBLISHED, GROUP = " id", " variant", " price", " in stock", " published", " group"
WOOCOMMERCE_TYPES = r"^(simple|variable|variation|grouped|external)\b"


@dataclass
class ItemRows:
    cells: pl.DataFrame
    roles: Roles
    report: FileReport

    def find(self, role: str) -> list[str]:
        """The columns that could play the role, leaving out those without a value."""
        filled = [name for name in self.report.header if self.cells[name].count()]
        return self.roles.candidates(role, self.report.header if role in self.roles.overrides else filled)

    def use(self, role: str) -> pl.Series | None:
        """The best column for the role, which the report then names."""
        names = self.find(role)[:1]
        if names:
            self.report.columns[role] = names
        return self.cells[names[0]] if names else None

    @cached_property
    def handle(self) -> str | None:
        """In a Shopify export, the column that a product's variants share."""
        handles = named(self.report.header, "handle url_handle")
        shopify = named(self.report.header, "option1_value variant_sku variant_price")
        return (
            handles[0] if handles and (shopify or self.cells[handles[0]].drop_nulls().is_duplicated().any()) else None
        )

    @cached_property
    def woocommerce(self) -> bool:
        types = named(self.report.header, "type")
        return bool(types and self.cells[types[0]].str.contains(WOOCOMMERCE_TYPES).sum() > len(self.cells) / 2)

    def id_pools(self) -> dict[str, pl.Series]:
        """Each column that could be the id, with the ids that it would answer to."""
        names = self.find("item_id") or self.roles.candidates("item_id", self.report.header)
        if self.handle in names:
            names = names[: names.index(self.handle) + 1]
        pools = {name: identifiers(self.cells[name]) for name in names}
        if self.handle in pools:
            pools[self.handle] = pl.concat(
                [pools[self.handle], *(identifiers(self.cells[n]) for n in self.find("sku"))]
            )
        return pools


def read_item_rows(report: FileReport, options: FileOptions) -> ItemRows:
    roles = Roles("items", options.overrides("items"))
    cells = pl.concat(read_rows(report, roles, options), how="diagonal")
    require_columns(report, roles)
    refuse_if_empty(cells, report)
    rows = ItemRows(cells, roles, report)
    if named(report.header, "property") and named(report.header, "value") and len(report.header) <= 4:
        _spread_properties(rows)
    return rows


def _spread_properties(rows: ItemRows) -> None:
    """A row for each property of each item, as Retailrocket gives them: the latest of each becomes a cell."""
    name, value = named(rows.report.header, "property value")
    item = rows.find("item_id")[0]
    times = named(rows.report.header, "timestamp")
    latest_last = [pl.col(time).cast(pl.Float64, strict=False) for time in times] + [pl.col(LINE)]
    # Numbered properties are hashed, and mean nothing to a filter or an encoder.
    properties = rows.cells[name].filter(rows.cells[name].str.contains(r"^\pL")).unique().sort().head(100).to_list()
    properties = [each for each in properties if each != item]
    latest = rows.cells.sort(latest_last).group_by(item)
    spread = latest.agg(pl.col(value).filter(pl.col(name) == each).last().alias(each) for each in properties)
    rows.cells = rows.cells.select(LINE, ROW, item).join(spread, on=item, how="left", maintain_order="left")
    rows.report.header = [item, *properties]
    rows.report.notes.append("each row is one property; named properties became columns, at their latest value")


def merge_products(rows: ItemRows, id_column: str) -> tuple[pl.DataFrame, pl.DataFrame]:
    """A row for each product, and the other names (`name`) for each `id`."""
    report = rows.report
    report.columns["item_id"] = [id_column]
    if rows.handle and rows.handle != id_column:
        # Each variant is to be an item, and only a product's first row describes it.
        roles = ("title", "description", "categories", "brand", "image", "published")
        shared = {name for role in roles for name in rows.find(role)}
        rows.cells = rows.cells.with_columns(pl.col(name).forward_fill().over(rows.handle) for name in shared)
    frame = _with_ids(rows, id_column).with_columns(_prices(rows).alias(PRICE), *_availability(rows))
    frame = report.skip(frame, pl.col(ID).is_null(), "no item id")
    refuse_if_empty(frame, report)
    aliases = _aliases(frame, rows, id_column)
    if frame[ID].n_unique() < len(frame):
        frame = _merged(frame, rows)
    return frame, aliases


def _with_ids(rows: ItemRows, id_column: str) -> pl.DataFrame:
    """Add each row's product, its group, and whether it is a variant that depends on another row."""
    ids = identifiers(rows.cells[id_column])
    groups = rows.use("group_id")
    if groups is None and rows.handle and rows.handle != id_column:
        groups = rows.cells[rows.handle]
    frame = rows.cells.with_columns(
        ids.alias(ID),
        pl.lit(False).alias(VARIANT),
        (pl.lit(None, pl.String) if groups is None else identifiers(groups.replace(NULLS, None))).alias(GROUP),
    )
    if not (rows.woocommerce or "parent" in rows.roles.overrides):
        return frame
    # A WooCommerce product needs no SKU, and a variation names its parent by SKU or as id:123.
    keys = [identifiers(rows.cells[name]) for name in named(rows.report.header, "sku id") or [id_column]]
    for other in keys:
        ids = ids.fill_null(other)
    parents = rows.use("parent")
    if parents is None:
        return frame.with_columns(ids.alias(ID))
    parents = identifiers(parents)
    spellings = [*keys, "id:" + keys[-1]]
    lookup = pl.concat(pl.DataFrame({"name": names, "id": ids}) for names in spellings).drop_nulls()
    lookup = lookup.unique("name", keep="first")
    owners = parents.replace_strict(lookup["name"], lookup["id"], default=None, return_dtype=pl.String)
    orphans = parents.is_not_null() & owners.is_null() & (parents != "0")
    rows.report.record("kept", "the parent is not in the file", frame[LINE].filter(orphans), parents.filter(orphans))
    return frame.with_columns(
        owners.fill_null(ids).alias(ID),
        owners.is_not_null().alias(VARIANT),
        pl.when(orphans).then(parents).otherwise(GROUP).alias(GROUP),
    )


def _prices(rows: ItemRows) -> pl.Series:
    prices = pl.Series(dtype=pl.Float64).extend_constant(None, len(rows.cells))
    for role in ("price", "sale_price"):
        if (cells := rows.use(role)) is not None:
            bare = cells.str.replace_all(r"^[A-Z]{3} | [A-Z]{3}$", "")
            parsed = map_distinct(bare, lambda text: numbers(text, rows.report))
            misfits = parsed.is_null() & ~is_placeholder(cells).fill_null(True)
            reason = f"{cells.name!r} is no number, so left out"
            rows.report.record("kept", reason, rows.cells[LINE].filter(misfits), cells.filter(misfits))
            # Some exports write 0 for no sale.
            applies = (parsed > 0) & _sale_is_on(rows) if role == "sale_price" else parsed.is_not_null()
            prices = parsed.zip_with(applies.fill_null(False), prices)
    return prices


def _sale_is_on(rows: ItemRows) -> pl.Series:
    """False where WooCommerce's or a Merchant feed's dates put the sale before or after today."""

    def day(spelling: str, part: int) -> pl.Expr:
        names = named(rows.report.header, f"{spelling} sale_price_effective_date")
        text = pl.col(names[0]) if names else pl.lit(None, pl.String)
        return text.str.extract_all(r"\d{4}-\d\d-\d\d").list.get(part, null_on_oob=True)

    today = datetime.now(UTC).date().isoformat()
    off = (day("date_sale_price_starts", 0) > today) | (day("date_sale_price_ends", -1) < today)
    return rows.cells.with_columns(~off.fill_null(False).alias(PRICE))[PRICE]


def _availability(rows: ItemRows) -> tuple[pl.Expr, pl.Expr]:
    """Whether each row is in stock (null where it does not say), and whether it is published."""
    in_stock = pl.lit(None, pl.Boolean)
    if (cells := rows.use("available")) is not None:
        stated = flags(cells)
        misfits = stated.is_null() & cells.is_not_null()
        reason = f"{cells.name!r} says neither yes nor no, so taken as available"
        rows.report.record("kept", reason, rows.cells[LINE].filter(misfits), cells.filter(misfits))
        in_stock = pl.lit(stated | misfits)
    elif (cells := rows.use("stock")) is not None:
        in_stock = pl.lit(flags(cells))
        # Shopify sells a variant whatever its count if it tracks none, or allows back orders.
        for name in rows.roles.candidates("stock_tracker", rows.report.header)[:1]:
            in_stock |= pl.col(name).is_null() & pl.col(cells.name).is_not_null()
        if (policy := rows.use("stock_policy")) is not None:
            in_stock |= pl.lit(flags(policy).fill_null(False))
    # "Published" can hold a year, and "status" anything: only a plain no withdraws an item.
    verdicts = {name: flags(rows.cells[name]) for name in rows.find("published")}
    verdicts = {name: verdict for name, verdict in verdicts.items() if _is_verdict(rows.cells[name], verdict)}
    if verdicts:
        rows.report.columns["published"] = list(verdicts)
    published = pl.all_horizontal(True, *(pl.lit(verdict.fill_null(True)) for verdict in verdicts.values()))
    return in_stock.alias(IN_STOCK), published.alias(PUBLISHED)


def _is_verdict(cells: pl.Series, verdict: pl.Series) -> bool:
    numeric = cells.cast(pl.Float64, strict=False)
    return verdict.count() > 0 and not (numeric > 2).any()


def _aliases(frame: pl.DataFrame, rows: ItemRows, id_column: str) -> pl.DataFrame:
    columns = rows.find("sku") + (named(rows.report.header, "id") if rows.woocommerce else [])
    if rows.woocommerce or "parent" in rows.roles.overrides:
        columns.append(id_column)
    if others := [name for name in dict.fromkeys(columns) if name != id_column]:
        rows.report.columns["aliases"] = others
    pairs = [pl.DataFrame({"name": identifiers(frame[name]), "id": frame[ID], LINE: frame[LINE]}) for name in columns]
    aliases = pl.concat([pl.DataFrame(schema={"name": pl.String, "id": pl.String, LINE: pl.UInt32}), *pairs])
    aliases = aliases.filter(pl.col("name") != pl.col("id")).unique(["name", "id"], keep="first", maintain_order=True)
    clashes = aliases["name"].is_duplicated() | aliases["name"].is_in(frame[ID].implode())
    clashing = aliases.filter(clashes)
    rows.report.record("kept", "the SKU names several products, so it is no alias", clashing[LINE], clashing["name"])
    return aliases.filter(~clashes).drop(LINE)


def _merged(frame: pl.DataFrame, rows: ItemRows) -> pl.DataFrame:
    """The first value of each field, the lowest price, and in stock if any variant is."""
    frame = frame.sort(VARIANT, LINE)
    repeats = frame.filter(~pl.col(ID).is_first_distinct()).sort(LINE)
    variants = rows.handle or frame[VARIANT].any()
    reason = "variants and further pictures of a product" if variants else "the id is repeated; first values win"
    rows.report.record("merged", reason, repeats[LINE], None if variants else repeats[ID])
    variant, in_stock, published = pl.col(VARIANT), pl.col(IN_STOCK), pl.col(PUBLISHED)
    if rows.handle:
        # A row with only a picture is no variant, and says nothing about stock.
        in_stock = pl.when(pl.col(PRICE).is_not_null()).then(in_stock.fill_null(True)).otherwise(in_stock)
    offered = pl.when(variant).then(in_stock.fill_null(True) & published)
    frame = frame.with_columns(
        pl.when(variant.any().over(ID)).then(offered).otherwise(in_stock).alias(IN_STOCK),
        (published | variant).alias(PUBLISHED),
    )
    rules = {PRICE: pl.col(PRICE).min(), IN_STOCK: pl.col(IN_STOCK).max(), PUBLISHED: published.all()}
    firsts = (pl.col(name).first(ignore_nulls=True) for name in frame.columns if name not in (ID, *rules))
    return frame.group_by(ID).agg(*firsts, *rules.values()).sort(LINE)
