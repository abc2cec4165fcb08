CREATE TABLE IF NOT EXISTS idmint_lane (
    residue  INTEGER NOT NULL PRIMARY KEY,
    stride   INTEGER NOT NULL,
    store_id TEXT    NOT NULL,
    is_first INTEGER NOT NULL
);
