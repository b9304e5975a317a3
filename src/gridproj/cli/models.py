from typing import Any

from gridproj.cli.common import Json, report
from gridproj.inference import store


def models(as_json: Json = False) -> None:
    """List the ready-made models.

    \b
    Examples:
      gridproj models
      gridproj models --json
    """
    found: list[dict[str, Any]] = []
    lines = []
    for name, path in store.ready_made().items():
        found.append({"name": name, "installed": path is not None})
        if path is None:
            lines += [name, f"  not installed; {store.HOW_TO_INSTALL}"]
            continue
        description, card = store.load_file(path)[0], path.with_name("README.md")
        labels, scores = description["labels"], description["facts"]["val"]
        is_scan = description["task"] == "scans"
        terms = "for non-commercial use only; " if store.is_for_research(name) else ""
        kinds = [name for _, name in labels["names"]] if is_scan else list(labels["categories"])
        found[-1] |= {
            "classes" if is_scan else "categories": kinds,
            "val": scores,
            "card": str(card),
        }
        lines += [
            name,
            f"  {'classes' if is_scan else 'parts of'}: {', '.join(kinds)}",
            f"  {scores['score']:.1f} mIoU on val; {terms}see {card}",
        ]
    report(found, "\n".join(lines), as_json)
