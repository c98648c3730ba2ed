# For dpa-app-attributes2blob. doca_dpa_dev_thread_notify() wakes a thread with an empty completion.
Feature_list:
  Generating_Empty_CQE: true
