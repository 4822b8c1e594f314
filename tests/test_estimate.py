"""Prediction from Python."""

import numpy as np
import pytest
import torch
from helpers import RIG, relative_gap, write_video

import fusedepth
from fusedepth import UserError
from fusedepth.media.images import decode_image, images_in
from fusedepth.model import point_cloud


@pytest.fixture(scope="module")
def model(trained):
    return fusedepth.load(trained, precision="float32")


@pytest.fixture
def images(scenes):
    return np.stack([decode_image(path) for path in images_in(scenes / "test/images")[:3]])


def test_an_estimate_has_its_camera_points_and_picture(model, images):
    seen = model.estimate(images[0])
    assert seen.camera == RIG.left and np.array_equal(seen.depth_m, model.predict(images[0]))
    assert seen.points()[90, 20] == pytest.approx(seen.depth_m[90, 20] * np.array([-139.5 / 190, 42.5 / 190, 1]))
    assert (seen.picture().shape, seen.picture().dtype) == ((96, 320, 3), np.uint8)
    assert not np.array_equal(seen.picture((1, 5)), seen.picture())


def test_strips_give_the_same_cloud(model, images, tmp_path, monkeypatch):
    seen, clouds = model.estimate(images[0]), []
    for pixels in (1 << 20, 320 * 19):
        monkeypatch.setattr(point_cloud, "STRIP_PIXELS", pixels)
        with (tmp_path / "a.ply").open("wb") as file:
            point_cloud.write_ply(file, seen.depth_m, seen.image, seen.lens, 80)
        clouds.append((tmp_path / "a.ply").read_bytes() + seen.points().tobytes())
    assert clouds[0] == clouds[1]


def test_with_no_calibration_an_estimate_has_disparity_and_no_metres(trained, images):
    model = fusedepth.load(trained)
    model.info = model.info.model_copy(update={"is_metric": False})
    seen = model.estimate(images[0])
    assert np.array_equal(seen.relative_disparity, model.predict_disparity(images[0]))
    assert seen.picture().shape == (96, 320, 3)
    for metres in (lambda: seen.depth_m, seen.points):
        with pytest.raises(UserError, match="cannot give metres"):
            metres()


def test_tensors_equal_their_array(model, images):
    expected, tensor = model.predict(images[0]), torch.from_numpy(images[0])
    floats = tensor.permute(2, 0, 1) / 255
    for form in (tensor, tensor.permute(2, 0, 1), floats, floats.double().requires_grad_(), floats.half()):
        assert np.array_equal(model.predict(form), expected)
    assert relative_gap(model.predict(floats.bfloat16()), expected) < 0.03
    assert np.array_equal(model.predict(floats[:1]), model.predict(images[0, ..., 0]))


def test_lists_and_batches_run_as_batches(model, images, monkeypatch):
    expected, run, sizes = np.array([model.predict(image) for image in images]), model.run, []
    monkeypatch.setattr(model, "run", lambda inputs: sizes.append(len(inputs)) or run(inputs))
    for batch in (images, torch.from_numpy(images).permute(0, 3, 1, 2) / 255):
        assert relative_gap(model.predict(batch), expected) < 1e-4
        assert relative_gap(model.estimate(batch)[2].depth_m, expected[2]) < 1e-4
    assert max(sizes) > 1
    mixed = model.predict([images[0], images[1, ::2, ::2]], resized=True)
    assert [one.shape for one in mixed] == [(96, 320), (48, 160)] and model.predict([]) == []


@pytest.mark.parametrize(
    "bad", [None, b"a.png", torch.zeros(5), torch.full((3, 96, 320), 255.0), torch.zeros(3, 96, 320, dtype=torch.long)]
)
def test_what_is_no_image_is_refused(model, images, bad):
    with pytest.raises(UserError, match="image"):
        model.predict(bad)
    with pytest.raises(UserError, match="Image 1"):
        model.predict([images[0], bad])


def test_files_from_python_and_failures_that_leave_the_process_as_it_was(model, scenes, images, tmp_path, capsys):
    result = fusedepth.predict(model, scenes / "test/images/00100[01].png", out=tmp_path, formats="png16")
    assert result.files == (tmp_path / "001000.depth.png", tmp_path / "001001.depth.png")
    assert all(path.exists() for path in result.files) and len(result.inputs) == 2
    with pytest.raises(UserError, match="loaded already"):
        fusedepth.predict(model, scenes, out=tmp_path, precision="bfloat16")

    write_video(tmp_path / "clip.mp4", images[:, ::2, ::2].repeat(5, axis=0))
    threads = torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        with pytest.raises(UserError, match="focal= or calibration=") as kept:  # with its traceback
            fusedepth.predict(model, tmp_path / "clip.mp4", out=tmp_path)
        with pytest.raises(UserError, match="Image 0") as also_kept:
            model.predict([None, *images])
        assert kept.tb and also_kept.tb and torch.get_num_threads() == 2
    finally:
        torch.set_num_threads(threads)
    assert capsys.readouterr() == ("", "")
