"""Stands in for cwac.py: it takes the same inputs and writes the same files, and loads no page.

A site's host name selects its behaviour: `down`, `closed`, `timeout`, `filtered`, `crash`, `stall` (on its second page,
for as long as a file named `stall` is beside the checkout), `token` (its second page's URL has one), or anything else
for two successful pages. It requests one URL, if a file named `probe` beside the checkout holds one.
"""

import csv
import itertools
import json
import os
import re
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit
lazy from urllib.request import ProxyHandler, build_opener, getproxies

from cwac_mcp.results import formats

TABLES = {table.name: table for table in vars(formats).values() if isinstance(table, formats.Table)}
config = json.loads(Path("config", sys.argv[1]).read_text())
with next(Path(config["base_urls_visit_path"]).glob("*.csv")).open(newline="") as listed:
    sites = [
        site for site in csv.DictReader(listed) if site["url"].startswith("https") or not config["only_allow_https"]
    ]
NAME = re.sub(r"[^\w.-]", "_", config["audit_name"])[:50]
results = Path("results", f"{time.strftime('%Y-%m-%d_%H-%M-%S')}_{NAME}")
page_ids = itertools.count(1)


def log(message, level="INFO", file="audit_manager.py", cause=None):
    with (results / f"{results.name}.log").open("a") as out:
        print(f"[{{2030-01-01T00:00:00+0000}} {level:7} {file} : 1   ]     step {message} MainThread", file=out)
        if cause:
            print(f'Traceback (most recent call last):\n  File "x.py", line 1\n{cause}', file=out)


def write_row(name, **row):
    path = results / f"{name}.csv"
    is_new = not path.exists()
    with path.open("a", encoding="utf-8-sig", newline="") as out:
        writer = csv.DictWriter(out, TABLES[name].columns, extrasaction="ignore")
        if is_new:
            writer.writeheader()
        writer.writerow(row)


def audit_page(site, url, kind):
    page_id, origin = next(page_ids), "{}://{}".format(*urlsplit(url))
    for name, size in config["viewport_sizes"].items():
        for key, plugin in config["audit_plugins"].items():
            if not plugin["enabled"] or plugin.get("viewport_to_test", name) != name:
                continue
            log(f"Starting audit {key} on {url}")
            if kind == "filtered":
                log(f"Skipping test {key} on {url} due to anti-bot", "WARNING")
                return
            if (kind, key, name) == ("timeout", "axe_core_audit", "medium"):
                log(f"Timeout exception {url}", "ERROR", "axe.py", "selenium.TimeoutException: script timeout")
                log(f"Test failed {key}, {url}", "ERROR")
            elif key == "language_audit":
                log(f"Skipping audit {key}, {url}")
            else:
                ids = {"page_id": page_id, "audit_id": f"{page_id}_{name}", "screenshot": f"{page_id}_{name}.png"}
                issue = {"id": "image-alt", "impact": "critical", "num_issues": 1, "html": '<img\nsrc="a">'}
                base_url = origin if config["max_links_per_domain"] == 1 else site["url"]
                page_cells = {"url": url, "base_url": base_url, "viewport_size": size, "page_title": "=1+1"}
                if key == "screenshot_audit":
                    (results / "screenshots" / ids["screenshot"]).write_text(url)
                write_row(
                    key, **site | ids | issue | page_cells, issue_id="00000000e1", tags=["wcag2a"], overflow_amount_px=0
                )
            while kind == "stall" and url != site["url"] and Path("..", "stall").exists():
                time.sleep(0.02)


def crawl_site(site):
    base_url, kind = site["url"], urlsplit(site["url"]).hostname.partition(".")[0]
    log(f"Starting test {base_url}", file="crawler.py")
    query = "?access_token=5e1f7c02" if kind == "token" else ""
    pages = [base_url, f"{base_url}two{query}"][: config["max_links_per_domain"]]
    if kind == "crash":
        raise LookupError("\n****\n  the stand-in broke\n  at length")
    if kind == "down":
        log(f"Failed to get headers; attempt: 1, {base_url}", "ERROR", "filters.py", "ConnectionRefusedError: refused")
        write_row("unexpected_response_codes", base_url=base_url, parent_url=base_url, url=base_url, status_code=-1)
        pages = []
    if kind == "closed":
        log(f"URL disallowed by robots.txt {base_url}", file="crawler.py")
        pages = []
    for url in pages:
        write_row("audit_log", **site | {"base_url": base_url, "url": url})
        audit_page(site, url, kind)
        print(f"Stand-in did {url}")
    write_row("pages_scanned", **site, base_url=base_url, number_of_pages=len(pages))


(results / "screenshots").mkdir(parents=True)
(results / "config.json").write_text(json.dumps(config))
# Browsers outlive CWAC, and one that has written over its environment is known only by its profile.
profile = Path(os.environ["TMPDIR"], "profile")
profile.mkdir()
browser = [sys.executable, "-S", "-c", "import time; time.sleep(300)"]
orphans = [
    subprocess.Popen(browser, start_new_session=True),
    subprocess.Popen([*browser, f"--user-data-dir={profile}"], start_new_session=True, env={}),
]
launch = {"config": config, "sites": sites, "flags": os.environ["CHROME_EXTRA_ARGS"], "temp": os.environ["TMPDIR"]}
launch["probe"] = None
with suppress(OSError):
    probe_url = Path("..", "probe").read_text()
    launch["probe"] = build_opener(ProxyHandler({"http": getproxies()["all"]})).open(probe_url).read().decode()
with Path("..", "launches.jsonl").open("a") as launches:
    print(json.dumps(launch | {"pids": [os.getpid(), *(process.pid for process in orphans)]}), file=launches)
for site in sites:
    crawl_site(site)
