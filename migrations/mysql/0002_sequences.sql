-- The nodes that may own sections. A token that is not here has ended, and never comes back.
-- The name sorts after idmint_node: a dump restores that first, and so raises the alarm first.
CREATE TABLE IF NOT EXISTS idmint_owner (
    token     VARBINARY(64)   NOT NULL PRIMARY KEY,
    url       VARBINARY(1024) NOT NULL, -- where other nodes reach it
    lease_ms  BIGINT          NOT NULL,
    heartbeat BIGINT          NOT NULL  -- a count
) ENGINE = InnoDB;

CREATE TABLE IF NOT EXISTS idmint_section (
    tag     VARBINARY(512) NOT NULL,
    section BIGINT         NOT NULL, -- CRC-32 of a key, modulo the tag's sections
    owner   VARBINARY(64)  NOT NULL, -- a member's token, or empty
    term    BIGINT         NOT NULL, -- rises with every change of owner
    ceiling BIGINT         NOT NULL, -- no key has been given more
    PRIMARY KEY (tag, section)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC;
