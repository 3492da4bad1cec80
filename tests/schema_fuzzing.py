"""Run Schemathesis against a service that the caller started."""

import os
import subprocess
import sys

CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
# Half of the paths name a real user or item, so that not every case ends at a 404.
CONFIG = """
[dictionaries.users]
values = ["{user}"]
[dictionaries.items]
values = ["{item}"]
[parameters]
"path.user" = {{ dictionary = "users", probability = 0.5 }}
"path.item" = {{ dictionary = "items", probability = 0.5 }}
"""


def fuzz(service, folder, user, item, examples, seed=0, phases="examples,coverage,fuzzing"):
    """Returns how many requests the service answered, and how many of them with 5xx."""
    (folder / "schemathesis.toml").write_text(CONFIG.format(user=user, item=item))
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{service.url}/openapi.json", f"--checks={CHECKS}"]
    command += [f"--max-examples={examples}", f"--seed={seed}", f"--phases={phases}", "--suppress-health-check=all"]
    # Deletions come last, or they would remove the real user and item before the other routes had met them.
    for methods in ("--exclude-method=DELETE", "--include-method=DELETE"):
        result = subprocess.run(
            [*command, methods], cwd=folder, env=os.environ | {"no_proxy": "*"}, capture_output=True, text=True
        )
        assert result.returncode == 0, result.stdout + result.stderr + service.log[-3000:]
    stats = service.client.get("/stats").json()
    return stats["requests"], sum(route["errors"] for route in stats["routes"].values())
