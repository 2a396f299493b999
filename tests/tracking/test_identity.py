"""Who is who, from made-up descriptors whose similarities are known."""

import tracemalloc

import numpy as np
import pytest

from facetrail.tracking.identity import GALLERY_SIZE, MOST_PEOPLE, People, View

HERE, THERE = (100, 100, 50, 50), (500, 100, 50, 50)


def look(axis, similarity=1.0):
    """A descriptor with this similarity to `look(0)`, and otherwise like no other."""
    descriptor = np.zeros(256, np.float32)
    descriptor[0] += similarity
    descriptor[axis] += (1 - similarity**2) ** 0.5
    return descriptor


def enter(people, descriptor, time, box=HERE, confidence=1.0):
    person = people.arrive(View(descriptor, confidence, time), box)
    people.recognise([person], time)
    people.id_of(person, int(30 * time))
    return person


def visit(people, descriptor, time, box=HERE, confidence=1.0):
    person = enter(people, descriptor, time, box, confidence)
    person.left, person.place = time, box
    return person.id


@pytest.mark.parametrize(
    ("similarity", "time", "box", "confidence", "same"),
    [
        (0.7, 600, THERE, 1.0, True),
        (0.52, 600, HERE, 1.0, False),
        (0.52, 0.1, THERE, 1.0, False),
        (0.52, 0.1, HERE, 1.0, True),
        (0.35, 0.1, HERE, 1.0, False),
        (0.35, 0.1, HERE, 0.5, True),
        (0.1, 0.1, HERE, 0.5, False),
    ],
)
def test_place_and_time_make_up_for_some_similarity(similarity, time, box, confidence, same):
    people = People()
    visit(people, look(0), 0)
    assert (visit(people, look(1, similarity), time, box, confidence) == 0) == same


def test_a_place_says_nothing_after_a_cut():
    people = People()
    visit(people, look(0), 0)
    people.cut()
    assert visit(people, look(1, 0.52), 0.1) == 1


def test_objects_without_a_learned_descriptor_are_joined_only_in_place():
    people = People(distinctive=False)
    assert [visit(people, look(0), time) for time in (0, 0.2, 60)] == [0, 0, 1]


def test_twins_in_one_frame_stay_two_people_also_after_one_has_returned():
    people = People()
    for twin in [enter(people, look(0), 0), enter(people, look(1, 0.9), 0, THERE)]:
        twin.left = 0
    assert [visit(people, look(1, 0.9), 10), visit(people, look(0), 20)] == [1, 0]
    assert people.settled_ids() == {0: 0, 1: 1}


def test_someone_is_recognised_late_once_they_show_a_known_pose():
    people = People()
    visit(people, look(0), 0)
    person = enter(people, look(1, 0.3), 10)
    assert person.id == 1
    person.gallery.add(View(look(0), 1.0, 12))
    people.recognise([person], 12)
    assert person.id == 0 and people.settled_ids() == {0: 0, 1: 0}


def test_only_an_unclear_face_near_a_lost_one_waits_for_its_id():
    people = People()
    visit(people, look(0), 0)
    near, far, clear = (
        people.arrive(View(look(1, 0), confidence, 0.1), box)
        for box, confidence in ((HERE, 0.3), (THERE, 0.3), (HERE, 0.9))
    )
    assert [person.may_be_another(0.2) for person in (near, far, clear)] == [True, False, False]
    assert not near.may_be_another(1.2)


def test_hindsight_joins_what_was_too_doubtful_at_the_time_and_numbers_by_first_appearance():
    people = People()
    assert [visit(people, look(0), 1), visit(people, look(1, 0.53), 20)] == [0, 1]
    people.id_of(enter(people, look(2, 0), 30), frame=0)  # traced back
    assert people.settled_ids() == {0: 1, 1: 1, 2: 0}


def test_a_long_stare_does_not_push_another_pose_out_of_the_gallery():
    gallery, rng = enter(People(), look(0), 0).gallery, np.random.default_rng(0)
    for second in range(1, 300):
        gallery.add(View(look(0) if second < 5 else look(1, 0) + rng.normal(0, 0.01, 256).astype("f4"), 1.0, second))
    assert len(gallery.sums) == GALLERY_SIZE and gallery.resemblance(View(look(0), 1.0, 300)) > 0.95


def test_memory_stays_flat_while_a_thousand_people_pass_and_the_host_is_remembered():
    people, rng, used = People(), np.random.default_rng(0), []
    visit(people, look(1, 0), 0)
    host = enter(people, look(0), 1)
    for second in range(2, 60):
        host.gallery.add(View(look(0), 1.0, second))
    host.left = 60
    tracemalloc.start()
    for second in range(60, 1060):
        stranger = rng.normal(0, 1 / 16, 256).astype(np.float32)
        assert visit(people, stranger, second) == second - 58
        used.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert used[-1] < 1.2 * used[MOST_PEOPLE + 50]
    assert visit(people, look(0), 1100) == 1
