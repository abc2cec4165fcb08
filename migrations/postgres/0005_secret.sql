UPDATE idmint_tag SET description = '{secret}' WHERE name = '' AND description = '';
