-- The secret from which the keys of scrambled tags are made. It is here before any such tag, so a
-- tag that a restored dump lacks gets the same key when it is registered again.
UPDATE idmint_tag SET description = '{secret}' WHERE name = '' AND description = '';
