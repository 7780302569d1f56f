-- Format 1. Every history starts here, and takes each later format's file in turn. A released file never changes.
CREATE TABLE models (
    id INTEGER PRIMARY KEY,
    checksum TEXT NOT NULL UNIQUE,
    name TEXT NOT NULL,
    columns TEXT NOT NULL  -- JSON: the names of the cells of this model's results
);
CREATE TABLE results (
    id INTEGER PRIMARY KEY AUTOINCREMENT,  -- never reused, since MQTT subscribers tell repeats by it
    time REAL NOT NULL,  -- Unix time
    kind TEXT NOT NULL,
    part_id TEXT NOT NULL,
    model INTEGER NOT NULL REFERENCES models,
    verdict TEXT NOT NULL,
    cells TEXT NOT NULL  -- JSON: the row that `linelens predict` would write
);
CREATE INDEX results_by_part ON results (part_id) WHERE part_id != '';
CREATE TABLE images (
    id INTEGER PRIMARY KEY REFERENCES results,
    sampled INTEGER NOT NULL,  -- 1 for the sample of passes, which is evicted first
    name TEXT NOT NULL,  -- under images/
    bytes INTEGER NOT NULL
);
CREATE INDEX images_by_sampled ON images (sampled, id);
CREATE TABLE corrections (
    id INTEGER NOT NULL REFERENCES results,
    target TEXT NOT NULL,
    label TEXT NOT NULL,
    time REAL NOT NULL,
    PRIMARY KEY (id, target)
);
CREATE TABLE seen (path TEXT PRIMARY KEY, signature TEXT NOT NULL) WITHOUT ROWID;  -- hot-folder files already judged
CREATE TABLE notes (key TEXT PRIMARY KEY, value NOT NULL) WITHOUT ROWID;
