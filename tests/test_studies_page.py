from benchmarks.studies import run_recipes


def test_the_three_recipes_give_answers_on_their_clips(shared_data):
    people, sound, sides = run_recipes(shared_data / "clips")
    assert len(people) >= 3
    assert 0.2 < people.smiling.max() < 0.9
    assert people.note.str.contains("too small").any()
    assert people.blinks.notna().any()
    assert sound.max() > 0.25
    assert (sides[["left_travel", "right_travel"]] > 0.05).all(axis=None)
    assert (sides.median_difference.abs() < 0.05).all()
