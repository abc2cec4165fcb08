-- The same tables as in ../mysql, where the columns are explained. Each script is one transaction.
-- Names have the collation "C", so that they compare and sort by their bytes.

CREATE TABLE IF NOT EXISTS leaf_alloc (
    biz_tag     TEXT COLLATE "C" NOT NULL PRIMARY KEY,
    max_id      BIGINT           NOT NULL DEFAULT 1,
    step        INTEGER          NOT NULL,
    description TEXT
);

CREATE TABLE IF NOT EXISTS idmint_store (
    singleton  INTEGER NOT NULL PRIMARY KEY,
    store_id   TEXT    NOT NULL,
    min_format BIGINT  NOT NULL
);

CREATE TABLE IF NOT EXISTS idmint_catalog (
    singleton INTEGER NOT NULL PRIMARY KEY,
    revision  BIGINT  NOT NULL
);

CREATE TABLE IF NOT EXISTS idmint_tag (
    name        TEXT COLLATE "C" NOT NULL PRIMARY KEY,
    folded      TEXT COLLATE "C" UNIQUE,
    mode        TEXT             NOT NULL,
    retired     INTEGER          NOT NULL,
    options     TEXT             NOT NULL,
    description TEXT             NOT NULL,
    high        BIGINT           NOT NULL,
    floor       BIGINT           NOT NULL,
    revision    BIGINT           NOT NULL
);

CREATE INDEX IF NOT EXISTS idmint_tag_revision ON idmint_tag (revision);

CREATE TABLE IF NOT EXISTS idmint_node (
    token      TEXT COLLATE "C" NOT NULL PRIMARY KEY,
    host       TEXT             NOT NULL,
    port       INTEGER          NOT NULL,
    version    TEXT             NOT NULL,
    heartbeat  BIGINT           NOT NULL,
    started_ms BIGINT           NOT NULL,
    seen_ms    BIGINT           NOT NULL
);

CREATE TABLE IF NOT EXISTS idmint_layout (
    name       TEXT COLLATE "C" NOT NULL PRIMARY KEY,
    definition TEXT             NOT NULL
);

CREATE TABLE IF NOT EXISTS idmint_worker (
    layout         TEXT COLLATE "C" NOT NULL,
    worker         BIGINT           NOT NULL,
    holder         TEXT             NOT NULL,
    reserved_until BIGINT           NOT NULL,
    PRIMARY KEY (layout, worker)
);

CREATE TABLE IF NOT EXISTS idmint_migration (
    version INTEGER NOT NULL PRIMARY KEY
);

-- Each ON CONFLICT names its key, so that it fails on a table that a restore has not yet given one.
INSERT INTO idmint_store (singleton, store_id, min_format) VALUES (1, '{store_id}', 1)
ON CONFLICT (singleton) DO NOTHING;
INSERT INTO idmint_catalog (singleton, revision) VALUES (1, 0) ON CONFLICT (singleton) DO NOTHING;
