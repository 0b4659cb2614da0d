import json

from pydantic import BaseModel

from cwac_mcp.replies import truncate_reply


class Page(BaseModel):
    items: list[str]


def test_truncate_reply_keeps_maximum_item_count():
    items = ["x" * 10] * 100
    for limit in range(15, 1500, 7):
        kept = truncate_reply(lambda count: Page(items=items[:count]), len(items), limit).items
        assert len(json.dumps({"items": kept})) <= limit
        assert kept == items or len(json.dumps({"items": items[: len(kept) + 1]})) > limit
