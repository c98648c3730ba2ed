# For dpa-app-attributes2blob. The device code needs no optional feature of the DPA.
Feature_list:
