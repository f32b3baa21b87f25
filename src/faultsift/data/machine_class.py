"""The machine classes of ISO 20816-3."""

#: The boundaries A/B, B/C and C/D in mm/s RMS. Group 1 is over 300 kW, and group 2 from 15 to
#: 300 kW. The values come from secondary sources that agree; the standard itself was not read.
ZONE_BOUNDARIES_MM_S = {
    "group1-rigid": (2.3, 4.5, 7.1),
    "group1-flexible": (3.5, 7.1, 11.0),
    "group2-rigid": (1.4, 2.8, 4.5),
    "group2-flexible": (2.3, 4.5, 7.1),
}
