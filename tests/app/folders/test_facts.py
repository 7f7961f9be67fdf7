import pytest

from hierattn import UserError
from hierattn.app.folders.stores.facts import prompts_from_facts

TEMPLATE = 'Name {Pet name} in {place}, as {"json": 1}.'


@pytest.fixture
def images(tmp_path):
    for path in (paths := [tmp_path / "a.jpg", tmp_path / "b.jpg"]):
        path.write_bytes(b"picture")
    return paths


@pytest.mark.parametrize(
    "text",
    [
        "image,pet_name,place\na.jpg,Rex {place},Köln\nb.jpg,,Oslo\n",
        '\ufeffOur pets\r\n\r\nFile name;Caption;Pet Name;Place\r\nA.JPG;;"Rex\r\n{place} ";Köln\r\n',
        "image,caption,description,pet name,place\na.jpg,x,,Rex {place},Köln\na.jpg,y,z,,\n",
    ],
)
def test_each_image_gets_its_own_facts_or_an_error(text, images, tmp_path):
    (tmp_path / "facts.csv").write_bytes(text.encode())
    filled, lacking = prompts_from_facts(TEMPLATE, tmp_path / "facts.csv", images)
    assert filled == 'Name Rex {place} in Köln, as {"json": 1}.' and "no Pet name" in str(lacking)


def test_an_unknown_column_and_rows_that_disagree_are_named(images, tmp_path):
    (path := tmp_path / "facts.csv").write_text("image,place\na.jpg,Oslo\na.jpg,Rome\n")
    with pytest.raises(UserError, match="did you mean place"):
        prompts_from_facts("In {plaec}", path, images)
    assert "both 'Oslo' and 'Rome'" in str(prompts_from_facts("In {place}", path, images)[0])
