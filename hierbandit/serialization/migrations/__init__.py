"""Convert files of earlier formats to the current one."""
