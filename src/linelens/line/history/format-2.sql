-- Format 2: stations, scores, shadow models, tallies and the audit log.

-- One model file may have rows of several layouts, written by different releases.
CREATE TABLE layouts (
    id INTEGER PRIMARY KEY,
    checksum TEXT NOT NULL,
    name TEXT NOT NULL,
    columns TEXT NOT NULL,  -- JSON: the names of the cells of its results
    mm_per_pixel REAL,  -- without it, findings are measured in pixels
    UNIQUE (checksum, columns)
);
INSERT INTO layouts SELECT *, NULL FROM models;
DROP TABLE models;
ALTER TABLE layouts RENAME TO models;

ALTER TABLE results ADD product TEXT NOT NULL DEFAULT '';
ALTER TABLE results ADD camera TEXT NOT NULL DEFAULT '';
ALTER TABLE results ADD decided_by TEXT NOT NULL DEFAULT '';  -- the check
ALTER TABLE results ADD defect TEXT NOT NULL DEFAULT '';  -- what a reject, review or fault counts as in the Pareto
ALTER TABLE results ADD risk REAL;  -- the highest of its targets'
ALTER TABLE results ADD anomaly REAL;
ALTER TABLE results ADD views TEXT;  -- JSON: the ids of the frames that show a part, worst first

-- Format 1 kept only the reason, such as "state is too likely to be crack (7 of 90 frames)".
UPDATE results SET defect = json_extract(cells, '$[3]') WHERE verdict IN ('reject', 'review');
UPDATE results SET defect = rtrim(rtrim(substr(defect, 1, length(defect) - 8), '0123456789 of'), '( ')
WHERE defect GLOB '* ([0-9]* of [0-9]* frames)';
UPDATE results SET defect = replace(substr(defect, instr(defect, ' is ') + 4), 'too likely to be ', '')
WHERE verdict = 'reject' AND EXISTS (
    SELECT 1 FROM models, json_each(columns) AS name
    WHERE models.id = model AND name.value = substr(defect, 1, instr(defect, ' is ') - 1) || '_confidence'
);
UPDATE results SET defect = fault_cause(json_extract(cells, '$[3]')) WHERE verdict = 'fault';  -- as in rows.py

ALTER TABLE corrections ADD value REAL;  -- of a value target, whose label is then empty
DELETE FROM notes WHERE key LIKE 'classes of %';  -- operators' classes are now those that their labels use

ALTER TABLE images ADD height INTEGER;
ALTER TABLE images ADD width INTEGER;

CREATE TABLE tallies (  -- a summary of each full block of results
    block INTEGER NOT NULL,  -- a result's id, divided by 2048
    kind TEXT NOT NULL,
    product TEXT NOT NULL,
    camera TEXT NOT NULL,
    verdict TEXT NOT NULL,
    defect TEXT NOT NULL,
    count INTEGER NOT NULL,
    earliest REAL NOT NULL,
    latest REAL NOT NULL,
    PRIMARY KEY (block, kind, product, camera, verdict, defect)
) WITHOUT ROWID;

CREATE TABLE shadows (  -- what a shadow model said of a result's frame
    id INTEGER PRIMARY KEY REFERENCES results,
    model INTEGER NOT NULL REFERENCES models,
    verdict TEXT NOT NULL,
    reason TEXT NOT NULL,
    risk REAL,
    anomaly REAL,
    disputed INTEGER NOT NULL  -- 1 if its verdict differs from the result's
);
CREATE INDEX shadows_disputed ON shadows (id) WHERE disputed;
CREATE TABLE shadow_counts (
    product TEXT NOT NULL,
    camera TEXT NOT NULL,
    live_model INTEGER NOT NULL REFERENCES models,
    shadow_model INTEGER NOT NULL REFERENCES models,
    live_verdict TEXT NOT NULL,
    shadow_verdict TEXT NOT NULL,
    count INTEGER NOT NULL,
    PRIMARY KEY (product, camera, live_model, shadow_model, live_verdict, shadow_verdict)
) WITHOUT ROWID;

CREATE TABLE audit (
    id INTEGER PRIMARY KEY,
    time REAL NOT NULL,
    who TEXT NOT NULL,
    action TEXT NOT NULL,
    detail TEXT NOT NULL
);
CREATE INDEX audit_by_time ON audit (time);
CREATE INDEX audit_of_people ON audit (time) WHERE who != 'PLC';
INSERT INTO audit (time, who, action, detail)
SELECT time, '', 'label', 'result ' || id || ': ' || target || ' is ' || label FROM corrections ORDER BY time;
