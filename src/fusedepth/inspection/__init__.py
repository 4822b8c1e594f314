"""From a recording and its calibration to checked footage, with its faults."""
