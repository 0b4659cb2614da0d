import pytest

from cwac_mcp.model.credential_patterns import REDACTED, redact_credentials
from cwac_mcp.security.redactor import Redactor

RANDOM_VALUE = "q7Zx91LmN0pRt5Vw2YbC"
JWT = "eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxMjM0In0.c2lnbmF0dXJl"


@pytest.mark.parametrize(
    ("template", "value"),
    [
        ("https://a.example/?access_token={}", "abc"),
        ("https://a.example/#access_token={}&type=bearer", RANDOM_VALUE),
        ("https://a.example/#/account?apiKey={}", "letters"),
        ("https://a.example/?page=2&token={}#top", "s3cr3t"),
        ("https://a.example/?key={}", RANDOM_VALUE),
        ("https://a.example/?key={}", "q7ZXx91L-mN0pRt5_Vw2YbC"),
        ("https://a.example/callback?code={}&state=home", RANDOM_VALUE),
        ("https://a.example/a.png?X-Amz-Signature={}&X-Amz-Expires=60", "0f" * 32),
        ("https://a.example/a?sv=2024&sig={}", "ab%2Bc1%26d%3D"),
        ("https://a.example/a;jsessionid={}?b=1", "1A530637289A03B0"),
        ("https://a.example/?PHPSESSID={}", "abcdef"),
        ("https://a.example/(S({}))/default.aspx", "lit3py55t21z5v55vlm25s55"),
        ("https://a.example/login?next=%2Fa%3Faccess_token%3D{}%26b%3D1", RANDOM_VALUE),
        ("https://a.example/login?next=/a?access_token={}", RANDOM_VALUE),
        ("https://a.example/reset/MQ/{}/", "c4x1ab-0123456789abcdef0123456789abcdef"),
        ("https://me:{}@a.example/", "pw"),
        ("wss://me:{}@a.example/", "pw"),
        ("https://{}@a.example/", RANDOM_VALUE),
        ("https://a.example/?sessionId={}", RANDOM_VALUE),
        ("https://a.example/?session_id={}", "123e4567-e89b-12d3-a456-426614174000"),
        ("https://a.example/?session_id={}", "4815162342108"),
        ("https://a.example/?mode=resetPassword&oobCode={}", RANDOM_VALUE),
        ("https://a.example/?activation_key={}", RANDOM_VALUE),
        ("https://a.example/?passcode={}", "4815"),
        ("https://a.example/?user%5Bpassword%5D={}&user[name]=a", "letters"),
        ("https://a.example/?user[password]={}", "letters"),
        ("https://a.example/?x-vercel-protection-bypass={}", "let-me-in"),
        ("https://a.example/user/reset/12/1700000000/{}/login", RANDOM_VALUE),
        (r'"/a?b=1\u0026access_token={}"', RANDOM_VALUE),
        ('<div hx-headers="&quot;Authorization&quot;: &quot;Bearer {}&quot;">', RANDOM_VALUE),
        ('<input type="password" id="p" value="{}">', "letters"),
        ("https://a.example/view/{}", JWT),
        ("Failed https://a.example/?token={}: HTTP 500.", RANDOM_VALUE),
        ('<a href="/a?b=1&amp;_wpnonce={}">Edit</a>', "a1b2c3d4e5"),
        ('<a href="/a?auth_token={}...">', "q7Zx"),
        (r'a[href="/a\?access_token\={}"]', RANDOM_VALUE),
        ('<input type="hidden" name="csrfmiddlewaretoken" value="{}">', RANDOM_VALUE),
        ('<input value="{}" name="wpEditToken" type="hidden">', RANDOM_VALUE + "+\\"),
        ('<meta name="csrf-token" content="{}">', RANDOM_VALUE),
        ('<div data-csrf-token="{}">', RANDOM_VALUE),
        ('<div data-props="[&quot;csrfToken&quot;:&quot;{}&quot;]">', RANDOM_VALUE),
    ],
)
def test_credential_is_redacted_and_the_rest_is_kept(template, value):
    expected = template.format(REDACTED)
    assert redact_credentials(template.format(value)) == expected
    assert redact_credentials(expected) == expected


@pytest.mark.parametrize(
    "text",
    [
        "https://a.example/?key=colour&code=AB12&session=2026-autumn-plenary&sid=42",
        "https://a.example/price?token=ethereum",
        "https://a.example/petitions?signature=all&author=someone-2019",
        f"https://a.example/list?pageToken={RANDOM_VALUE}",
        f"https://a.example/item?id={RANDOM_VALUE}",
        "https://a.example/page?key=123e4567-e89b-12d3-a456-426614174000",
        "https://a.example/login?forgot_password=1",
        "https://a.example/help/reset/how-to-reset-your-password-in-2026",
        "https://a.example/bills?SessionId=43&sessionKey=2024RS&SessID=autumn-plenary-2026",
        "https://a.example/programs?credential=graduate-certificate&filter_credential=12",
        "https://a.example/search?auth=120734&authorization=2024-117&signature=MS-1234&sig=special_interest_group",
        "https://a.example/roads?bypass=route-9&pass=annual-family&resourceKey=Home.Title",
        "https://a.example/page?key=annualreport2024&code=SpringCatalogue2026&sid=2026SpringCatalogue",
        f"https://a.example/token/0x{'a1' * 20}?token=0x{'a1' * 20}",
        "https://a.example:8080?contact=a@b.example",
        "Bearer responsibilities-and-obligations",
        "https://social.example/@someone",
        '<input type="password" name="password" placeholder="Password" autocomplete="current-password">',
        '<span class="token keyword" data-token="punctuation">',
        '<input type="submit" name="reset_password" value="Reset password 2">',
    ],
)
def test_ordinary_text_is_unchanged(text):
    assert redact_credentials(text) == text


def test_credential_from_a_link_is_redacted_outside_urls():
    redactor = Redactor().extend_from_urls([f"https://a.example/?token={RANDOM_VALUE}"])
    assert redactor.redact_text(f"<p>Your code is {RANDOM_VALUE}</p>") == f"<p>Your code is {REDACTED}</p>"
