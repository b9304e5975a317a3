from fuzz import fuzz


def test_odd_arrays_and_damaged_files_give_a_result_or_a_value_error(tmp_path):
    for seed in range(300):
        fuzz(seed, tmp_path)
