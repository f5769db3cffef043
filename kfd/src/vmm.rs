//! Memory that is mapped apart from its allocation (M13).
