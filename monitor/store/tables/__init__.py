"""The schema of the state database. Times are Unix seconds, so no time zone can change them."""
