-- The parts of an increment share one log of their rows. Each receipt says which of those rows are its own.
ALTER TABLE receipts ADD COLUMN first_row INTEGER;
ALTER TABLE receipts ADD COLUMN row_count INTEGER;
