CREATE TABLE IF NOT EXISTS idmint_lane (
    residue  BIGINT  NOT NULL PRIMARY KEY,
    stride   BIGINT  NOT NULL,
    store_id TEXT    NOT NULL,
    is_first INTEGER NOT NULL
);
