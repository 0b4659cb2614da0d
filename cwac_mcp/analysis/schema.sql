-- The index of a scan's CSV files. `issues` is narrow, so that a pass over a million rows is quick.

CREATE TABLE audits (name TEXT UNIQUE ON CONFLICT IGNORE, has_issues INT);
CREATE TABLE sites (id INTEGER PRIMARY KEY, base_url TEXT, organisation TEXT, sector TEXT);
CREATE TABLE finished_sites (site INT);
CREATE TABLE pages (id INTEGER PRIMARY KEY, site INT, url TEXT, title TEXT);
CREATE TABLE viewports (id INTEGER PRIMARY KEY, size TEXT, name TEXT);

-- The audit ran on the page at that viewport, whether or not it found anything.
CREATE TABLE checks (audit TEXT, page INT, viewport INT, PRIMARY KEY (audit, page, viewport)) WITHOUT ROWID;

CREATE TABLE rules (
    id INTEGER PRIMARY KEY, audit TEXT, rule TEXT, impact TEXT, help TEXT, description TEXT, help_url TEXT,
    tags TEXT, best_practice INT
);
CREATE TABLE causes (id INTEGER PRIMARY KEY, fix_id TEXT, site INT, name TEXT);
CREATE TABLE cause_totals (cause INTEGER PRIMARY KEY, issues INT, pages INT, weight INT, example INT);

-- `html` is the cell of the audit's file, which is truncated. A detail has the full markup.
CREATE TABLE elements (id INTEGER PRIMARY KEY, target TEXT, html TEXT);
CREATE TABLE details (id INTEGER PRIMARY KEY, in_dialog INT, {detail_columns});

-- `repeat` is the same for rows with the same rule id, `html` and viewport.
CREATE TABLE issues (page INT, viewport INT, rule INT, element INT, detail INT, issue_id TEXT, cause INT, repeat INT);
CREATE TABLE reviews (page INT, viewport INT, rule INT, element INT, detail INT, issue_id TEXT);

-- How many rows each block of consecutive ids has, so that a filter can count and skip rows without reading them.
CREATE TABLE issues_tally (block INT, page INT, rule INT, n INT, PRIMARY KEY (block, page, rule)) WITHOUT ROWID;
CREATE TABLE reviews_tally (block INT, page INT, rule INT, n INT, PRIMARY KEY (block, page, rule)) WITHOUT ROWID;

-- One rule id can have several rows in `rules`, as for two impacts. `pages` counts a page under only one of them.
CREATE TABLE rule_totals (rule INT, site INT, issues INT, pages INT, PRIMARY KEY (rule, site)) WITHOUT ROWID;

-- `cells` is JSON: the audit's own columns. `figure` is the one that its leaderboard takes the mean of.
CREATE TABLE measurements (audit TEXT, page INT, viewport INT, cells TEXT, figure REAL);

-- `is_missing`: the URL is a page that should have been audited, and not a dead, restricted or excluded link.
CREATE TABLE not_audited (site INT, url TEXT, outcome TEXT, reason TEXT, code TEXT, is_missing INT, is_listed INT);
CREATE TABLE gaps (page INT, viewport INT, audit TEXT, count INT, kind TEXT, reason TEXT, scope TEXT, rules TEXT, target TEXT, code TEXT);
