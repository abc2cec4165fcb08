-- Empty, unless this store is one of several lanes. The first lane has a row for each; any other has
-- the first's and its own, which is written last and opens it. A lane has min_format 2.
CREATE TABLE IF NOT EXISTS idmint_lane (
    residue  BIGINT        NOT NULL PRIMARY KEY, -- the lane's IDs are this, modulo the stride
    stride   BIGINT        NOT NULL,
    store_id VARBINARY(64) NOT NULL,
    is_first INT           NOT NULL
) ENGINE = InnoDB;
