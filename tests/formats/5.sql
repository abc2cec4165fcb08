-- A store with an exact sequence, as format 5 writes it, on top of seven migrations. Never edit this file.
INSERT INTO idmint_migration (version) VALUES (1), (2), (3), (4), (5), (6), (7);
UPDATE idmint_store SET store_id = 'aa', min_format = 150;
UPDATE idmint_catalog SET revision = 1;
INSERT INTO idmint_tag (name, folded, mode, retired, options, description, high, floor, revision)
VALUES ('invoice', 'invoice', 'sequence', 0,
    '{"format":"{key}/{date:%Y}-{next_year:%y}/{id:04}","reset":"year","timezone":"UTC","year_starts":"04-01","exact":true,"registered_ms":1798000000000}',
    '', 0, 1, 1);
-- A recovery has left a gap of 10, which only acme has skipped.
INSERT INTO idmint_section (tag, section, owner, term, ceiling) VALUES ('invoice', -20260401, '', 0, 10);
-- The record is dated in the year 2100, so that no run clears it.
INSERT INTO idmint_number (tag, series_key, in_period, after_value, from_value, to_value, skipped, batch, request, part, local_time, is_dated)
VALUES ('invoice', 'acme', 20260401, 0, 1, 1, 0, 0, NULL, 0, 1798000000, 0),
    ('invoice', 'acme', 20260401, 1, 12, 12, 10, 4301725158604800000, 'order-1', 0, 1798000000, 0),
    ('invoice', 'idle', 20260401, 4, 5, 5, 0, 0, NULL, 0, 1798000000, 0);
