-- The same tables as in ../mysql, where the columns are explained.

CREATE TABLE IF NOT EXISTS leaf_alloc (
    biz_tag     TEXT    NOT NULL DEFAULT '' PRIMARY KEY,
    max_id      INTEGER NOT NULL DEFAULT 1,
    step        INTEGER NOT NULL,
    description TEXT,
    update_time TEXT    NOT NULL DEFAULT CURRENT_TIMESTAMP
);

CREATE TRIGGER IF NOT EXISTS idmint_leaf_alloc_update_time
AFTER UPDATE OF max_id, step, description ON leaf_alloc
BEGIN
    UPDATE leaf_alloc SET update_time = CURRENT_TIMESTAMP WHERE biz_tag = NEW.biz_tag;
END;

CREATE TABLE IF NOT EXISTS idmint_store (
    singleton  INTEGER NOT NULL PRIMARY KEY,
    store_id   TEXT    NOT NULL,
    min_format INTEGER NOT NULL
);

CREATE TABLE IF NOT EXISTS idmint_catalog (
    singleton INTEGER NOT NULL PRIMARY KEY,
    revision  INTEGER NOT NULL
);

CREATE TABLE IF NOT EXISTS idmint_tag (
    name        TEXT    NOT NULL PRIMARY KEY,
    folded      TEXT    UNIQUE,
    mode        TEXT    NOT NULL,
    retired     INTEGER NOT NULL,
    options     TEXT    NOT NULL,
    description TEXT    NOT NULL,
    high        INTEGER NOT NULL,
    floor       INTEGER NOT NULL,
    revision    INTEGER NOT NULL
);

CREATE INDEX IF NOT EXISTS idmint_tag_revision ON idmint_tag (revision);

CREATE TABLE IF NOT EXISTS idmint_node (
    token      TEXT    NOT NULL PRIMARY KEY,
    host       TEXT    NOT NULL,
    port       INTEGER NOT NULL,
    version    TEXT    NOT NULL,
    heartbeat  INTEGER NOT NULL,
    started_ms INTEGER NOT NULL,
    seen_ms    INTEGER NOT NULL
);

CREATE TABLE IF NOT EXISTS idmint_layout (
    name       TEXT NOT NULL PRIMARY KEY,
    definition TEXT NOT NULL
);

CREATE TABLE IF NOT EXISTS idmint_worker (
    layout         TEXT    NOT NULL,
    worker         INTEGER NOT NULL,
    holder         TEXT    NOT NULL,
    reserved_until INTEGER NOT NULL,
    PRIMARY KEY (layout, worker)
);

CREATE TABLE IF NOT EXISTS idmint_migration (
    version INTEGER NOT NULL PRIMARY KEY
);

INSERT OR IGNORE INTO idmint_store (singleton, store_id, min_format) VALUES (1, '{store_id}', 1);
INSERT OR IGNORE INTO idmint_catalog (singleton, revision) VALUES (1, 0);
