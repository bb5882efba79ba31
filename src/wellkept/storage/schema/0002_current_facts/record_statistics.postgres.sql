-- The planner's statistics quote samples of a column, which would outlast a purge.
ALTER TABLE records ALTER burn_key SET STATISTICS 0;
ALTER TABLE channels ALTER name SET STATISTICS 0;
