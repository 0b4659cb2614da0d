from tests.support.reference import REFERENCE, build_reference


async def test_the_reference_is_not_stale(tmp_path):
    assert REFERENCE.read_text(encoding="utf-8") == await build_reference(tmp_path), "Run: make reference"
