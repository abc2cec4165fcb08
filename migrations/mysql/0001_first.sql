-- MySQL commits each DDL statement alone, so every statement here can run again after a crash.

-- Meituan Leaf's table, column for column. One that exists already is left as it is.
CREATE TABLE IF NOT EXISTS leaf_alloc (
    biz_tag     VARCHAR(128) NOT NULL DEFAULT '',
    max_id      BIGINT       NOT NULL DEFAULT 1, -- the first ID not yet reserved
    step        INT          NOT NULL,
    description VARCHAR(256) DEFAULT NULL,
    update_time TIMESTAMP    NOT NULL DEFAULT CURRENT_TIMESTAMP ON UPDATE CURRENT_TIMESTAMP,
    PRIMARY KEY (biz_tag)
) ENGINE = InnoDB DEFAULT CHARSET = utf8mb4 COLLATE = utf8mb4_bin;

-- One row, for the store as a whole.
CREATE TABLE IF NOT EXISTS idmint_store (
    singleton  INT           NOT NULL PRIMARY KEY,
    store_id   VARBINARY(64) NOT NULL,
    min_format BIGINT        NOT NULL  -- the oldest format version that may still reserve
) ENGINE = InnoDB;

-- One row. It is apart from idmint_store, which every reservation locks for reading: a change to a
-- tag writes it, and may wait for that tag's rows meanwhile.
CREATE TABLE IF NOT EXISTS idmint_catalog (
    singleton INT    NOT NULL PRIMARY KEY,
    revision  BIGINT NOT NULL -- rises with every change to a tag
) ENGINE = InnoDB;

-- A tag's companion row. It is never deleted, and its three numbers only rise.
CREATE TABLE IF NOT EXISTS idmint_tag (
    name        VARBINARY(512)  NOT NULL PRIMARY KEY,
    folded      VARBINARY(768)  NULL,     -- the name without case
    mode        VARBINARY(32)   NOT NULL,
    retired     INT             NOT NULL,
    options     BLOB            NOT NULL, -- a JSON object
    description VARBINARY(1024) NOT NULL, -- for tags that have no leaf_alloc row
    high        BIGINT          NOT NULL, -- the end of the last range given out
    floor       BIGINT          NOT NULL, -- no node issues less
    revision    BIGINT          NOT NULL, -- the catalog's revision at the last change
    UNIQUE KEY idmint_tag_folded (folded),
    KEY idmint_tag_revision (revision)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC;

CREATE TABLE IF NOT EXISTS idmint_node (
    token      VARBINARY(64)  NOT NULL PRIMARY KEY,
    host       VARBINARY(255) NOT NULL,
    port       INT            NOT NULL, -- 0 for a process that does not serve
    version    VARBINARY(64)  NOT NULL,
    heartbeat  BIGINT         NOT NULL, -- a count
    started_ms BIGINT         NOT NULL,
    seen_ms    BIGINT         NOT NULL
) ENGINE = InnoDB;

CREATE TABLE IF NOT EXISTS idmint_layout (
    name       VARBINARY(64) NOT NULL PRIMARY KEY,
    definition BLOB          NOT NULL
) ENGINE = InnoDB;

CREATE TABLE IF NOT EXISTS idmint_worker (
    layout         VARBINARY(64) NOT NULL,
    worker         BIGINT        NOT NULL,
    holder         VARBINARY(64) NOT NULL, -- a node's token, or empty
    reserved_until BIGINT        NOT NULL, -- Unix milliseconds. No ID carries this time or later
    PRIMARY KEY (layout, worker)
) ENGINE = InnoDB;

CREATE TABLE IF NOT EXISTS idmint_migration (
    version INT NOT NULL PRIMARY KEY
) ENGINE = InnoDB;

INSERT IGNORE INTO idmint_store (singleton, store_id, min_format) VALUES (1, '{store_id}', 1);
INSERT IGNORE INTO idmint_catalog (singleton, revision) VALUES (1, 0);
