"""What columns are called: the one table of spellings, most trusted first."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

Kind = Literal["interactions", "items"]

_PRODUCT_IDS = """parent_asin asin article_id movie_id stock_code isbn book_id track_id song_id video_id content_id
    business_id recipe_id anime_id game_id app_id news_id product_code item_code item_no item_number iid"""
_SKUS = "sku variant_sku product_sku item_sku"

SPELLINGS: dict[Kind, dict[str, str]] = {
    "interactions": {
        "user_id": """user_id customer_id visitor_id reviewer_id client_id member_id account_id shopper_id buyer_id
            household_id profile_id uid cust_id customer_no customer_number user customer visitor username
            user_pseudo_id anonymous_id email customer_email billing_email email_billing user_email session_id""",
        "item_id": f"""item_id product_id handle product_handle {_PRODUCT_IDS} {_SKUS} lineitem_sku variant_id
            variation_id item product movie article""",
        "timestamp": """timestamp event_timestamp event_time unix_review_time time_stamp ts datetime created_at
            occurred_at invoice_date order_date purchase_date transaction_date transaction_timestamp event_date t_dat
            date time date_created created purchased_at ordered_at rated_at processed_at paid_at review_time""",
        "event_type": "event_type event event_name action interaction_type interaction behavior_type behavior",
        "rating": "rating overall book_rating stars star_rating user_rating review_score",
        "split": "split x_label",
        "quantity": "quantity lineitem_quantity qty",
        "cancelled": "cancelled_at",
        "order_status": "financial_status order_status status",
        "item_name": "lineitem_name",
    },
    "items": {
        "item_id": f"item_id handle url_handle product_id id {_PRODUCT_IDS} {_SKUS} variant_id item product",
        "title": """title name product_name product_title item_name item_title movie_title book_title prod_name
            product_display_name post_title headline""",
        "description": """description body_html product_description item_description detail_desc long_description
            short_description desc body overview summary synopsis plot abstract post_content features""",
        "categories": """categories genres category genre product_category product_type google_product_category
            main_category category_name category_path category_code category_l1 category_l2 category_l3
            product_group_name product_type_name class type category_id""",
        "brand": "brand brands brand_name vendor manufacturer store",
        "image": """image image_path image_url image_link image_src product_image_url images image_urls img img_url
            im_url image_url_l image_url_m image_file picture photo poster poster_url thumbnail variant_image""",
        "group_id": "group_id item_group_id",
        "price": "price variant_price regular_price unit_price",
        "sale_price": "sale_price",
        "available": "available availability is_available in_stock stock_status",
        "published": """published published_on_online_store is_published status visibility_in_catalog visibility
            active is_active enabled""",
        "stock": "variant_inventory_qty inventory_quantity stock_quantity stock inventory",
        "stock_tracker": "variant_inventory_tracker inventory_tracker",
        "stock_policy": "variant_inventory_policy continue_selling_when_out_of_stock",
        "sku": _SKUS + " variant_id",
        "parent": "parent parent_sku parent_id",
    },
}
REQUIRED: dict[Kind, tuple[str, ...]] = {"interactions": ("user_id", "item_id"), "items": ("item_id",)}
# MovieLens' order, for files without a header.
HEADERLESS: dict[Kind, tuple[str, ...]] = {
    "interactions": ("user_id", "item_id", "rating", "timestamp"),
    "items": ("item_id", "title", "categories"),
}


def attribute_name(name: str) -> str:
    """`Release Year:token` is `release_year`: a name that a filter can spell, without RecBole's type."""
    bare = re.sub(r":(token|float)([_ ]seq)?$", "", unicodedata.normalize("NFKC", name).lower().strip())
    return re.sub(r"\W+", "_", bare).strip("_")


@lru_cache(maxsize=4096)
def key(name: str) -> str:
    """What is left of a name without its letter case, spaces and punctuation, or a Merchant feed's `g:`."""
    return attribute_name(name.removeprefix("g:")).replace("_", "")


def named(columns: Iterable[str], spellings: str) -> list[str]:
    """The columns that have one of these spellings, in the spellings' order."""
    keys = {column: key(column) for column in columns}
    wanted = dict.fromkeys(spellings.replace("_", "").split())
    return [column for spelling in wanted for column, found in keys.items() if found == spelling]


@dataclass
class Roles:
    """Finds the columns of one file that could play a role."""

    kind: Kind
    overrides: Mapping[str, str]

    def chosen(self, role: str, columns: Iterable[str]) -> list[str]:
        """The column that the user named for the role, if this file has it."""
        name = self.overrides.get(role)
        matches = [column for column in columns if name and key(column) == key(name)]
        return [name] if name in matches else matches[:1]

    def candidates(self, role: str, columns: Iterable[str]) -> list[str]:
        columns = list(columns)
        if self.overrides.get(role) == "":
            return []
        return self.chosen(role, columns) or named(columns, SPELLINGS[self.kind][role])

    def recognised(self, columns: Iterable[str]) -> set[str]:
        spellings = {*" ".join(SPELLINGS[self.kind].values()).replace("_", "").split()}
        spellings |= {key(name) for name in self.overrides.values() if not name.isdigit()}
        return {column for column in columns if key(column) in spellings - {""}}
