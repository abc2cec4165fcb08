-- Tags with business numbers, in format 1, on top of the first five migrations. Never edit this file.
INSERT INTO idmint_migration (version) VALUES (1), (2), (3), (4), (5);
UPDATE idmint_catalog SET revision = 3;
UPDATE idmint_tag SET description = 'feedfeedfeedfeedfeedfeedfeedfeed';
INSERT INTO idmint_tag (name, folded, mode, retired, options, description, high, floor, revision) VALUES
    ('hidden', 'hidden', 'segment', 0, '{"step":100,"scramble":{"digits":10,"key":"000102030405060708090a0b0c0d0e0f"},"registered_ms":1798200000000}', '', 501, 1, 1),
    ('daily', 'daily', 'segment', 0, '{"step":100,"format":"D{date:%y%m%d}-{id}","reset":"day","timezone":"Asia/Shanghai","scramble":{"digits":7,"key":"000102030405060708090a0b0c0d0e0f"},"registered_ms":1798200000000}', '', 0, 1, 2),
    ('monthly', 'monthly', 'segment', 0, '{"step":100,"format":"{date:%Y%m}{id:base32:4}{check}","reset":"month","timezone":"UTC","registered_ms":1798200000000,"advanced":{"20270201":993}}', '', 0, 1, 3);
INSERT INTO idmint_section (tag, section, owner, term, ceiling) VALUES
    ('daily', 20270301, '', 200, 1000),
    ('daily', -20270301, '', 0, 1000),
    ('monthly', 20270201, '', 0, 100);
