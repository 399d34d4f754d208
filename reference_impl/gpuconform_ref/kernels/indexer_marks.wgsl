// What stands in place of an index that is unused or has come before, and of one that is invalid.
const SKIPPED = -1;
const INVALID = -2;
