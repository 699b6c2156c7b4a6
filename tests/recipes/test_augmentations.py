"""Each augmentation beside torchvision's: on the same draws, and in the spread of its draws."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from delivery import deliver
from harness import metrics, write_h5
from PIL import Image
from recipe_twin import CLASSES, SAMPLES, STEPS, Twin, draws
from scipy import stats
from torchvision import transforms
from torchvision.transforms import autoaugment
from torchvision.transforms import functional as T

FOR_EPOCHS, FOR_RETOUCHING = 2, 11


def child(key, counter):
    """kernels/random.h"""
    z = (key + (counter + 1) * 0x9E3779B97F4A7C15) % 2**64
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    z = (z ^ z >> 27) * 0x94D049BB133111EB % 2**64
    return z ^ z >> 31


def retouching_key(epoch, sample, which):
    key = child(child(0, FOR_EPOCHS), epoch)
    return child(child(child(key, FOR_RETOUCHING), int(sample)), which)


def pictures(count, channels, size=(37, 44)):
    """Smooth, and short of black and white, so that every change shows."""
    coarse = np.random.default_rng(0).integers(30, 220, (count, 8, 9, 3), np.uint8)
    smooth = [Image.fromarray(one).resize(size[::-1], Image.BICUBIC) for one in coarse]
    return np.stack(smooth)[..., :channels]


def as_pillow(pixels):
    return Image.fromarray(pixels.squeeze())


def retouched(folder, pixels, planar, augment, **settings):
    """Two epochs of (epoch, sample, picture)."""
    stored = pixels.transpose(0, 3, 1, 2) if planar else pixels
    data = write_h5(folder / "data.h5", stored, np.arange(len(pixels)) % 2)
    found = deliver(
        data, order="training", ranges=("0:0:99", "1:0:99"), augment=augment, **settings
    )
    epochs = np.arange(2 * len(pixels)) // len(pixels)
    return zip(epochs.tolist(), found.ids, found.inputs.astype(int), strict=True)


@pytest.mark.parametrize(
    ("channels", "planar"),
    [(3, False), pytest.param(3, True, marks=pytest.mark.threaded), (1, False)],
)
def test_trivial_augment(tmp_path, channels, planar):
    pixels, seen = pictures(300, channels), set()
    space = transforms.TrivialAugmentWide()._augmentation_space(31)
    augment = {"trivial_augment": True}
    for epoch, sample, ours in retouched(tmp_path, pixels, planar, augment, threads=2):
        key = retouching_key(epoch, sample, 1)
        name = list(space)[child(key, 0) % len(space)]
        amounts, signed = space[name]
        amount = float(amounts[child(key, 1) % 31]) if amounts.ndim else 0.0
        amount *= -1 if signed and child(key, 2) % 2 else 1
        theirs = autoaugment._apply_op(
            as_pillow(pixels[sample]), name, amount, T.InterpolationMode.BILINEAR, None
        )
        off = np.abs(ours.squeeze() - theirs) > 1  # an edge may fall on a pixel's centre
        assert off.mean() <= 0.004 * name.startswith("Shear"), (name, amount)
        seen.add(name)
    assert seen == set(space)


def test_color_jitter(tmp_path):
    pixels, reaches = pictures(100, 3), [0.4, 1.5, 0.7, 0.3]
    ranges = transforms.ColorJitter(*reaches)
    ranges = [ranges.brightness, ranges.contrast, ranges.saturation, ranges.hue]

    def turn_hue(picture, amount):  # for Pillow's pictures it goes through bytes, and is coarse
        return T.to_pil_image((T.adjust_hue(T.to_tensor(picture), amount) * 255).round().byte())

    changes, orders = [T.adjust_brightness, T.adjust_contrast, T.adjust_saturation, turn_hue], set()
    for epoch, sample, ours in retouched(tmp_path, pixels, False, {"color_jitter": reaches}):
        key, theirs = retouching_key(epoch, sample, 0), as_pillow(pixels[sample])
        left, order = [0, 1, 2, 3], ()
        while left:
            at = child(key, 4 + len(left)) % len(left)
            order, left[at] = (*order, left[at]), left[-1]
            left.pop()
        for which in order:
            least, most = ranges[which]
            amount = least + (most - least) * (child(key, which) >> 40) / 2**24
            theirs = changes[which](theirs, amount)
        assert np.abs(ours - theirs).mean() < 0.05, order
        orders.add(order)
    assert len(orders) == 24


@pytest.mark.parametrize("kind", ["arrays", "photos"])
def test_train_size_shows_the_same_view_with_fewer_pixels(tmp_path, kind):
    pixels = pictures(2, 3, (60, 80))
    data = write_h5(tmp_path / "data.h5", pixels, [0, 1])
    if kind == "photos":
        for label, picture in enumerate(pixels):
            (tmp_path / "photos" / str(label)).mkdir(parents=True)
            as_pillow(picture).save(tmp_path / "photos" / str(label) / "a.png")
        data = tmp_path / "photos"
    for order, side in [("training", 21), ("ordered", 42)]:
        found = deliver(data, order=order, shuffle=False, image_size=42, train_size=21)
        view = transforms.Compose([transforms.Resize(side * 8 // 7), transforms.CenterCrop(side)])
        theirs = np.stack([view(as_pillow(picture)) for picture in pixels])
        assert np.abs(found.inputs.astype(int) - theirs).max() <= 1


@pytest.mark.parametrize(("setting", "least"), [(True, 0.08), (0.6, 0.6)])
def test_a_resized_crop_keeps_its_least_share(tmp_path, setting, least):
    """Each pixel tells its place, so a crop's extremes tell its size."""
    rows, columns = np.mgrid[:60, :60].astype(np.uint8)
    pixels = np.broadcast_to(np.stack([rows, columns, rows], 2), (300, 60, 60, 3))
    crops = [ours for *_, ours in retouched(tmp_path, pixels, False, {"resized_crop": setting})]
    torch.manual_seed(0)
    draw = transforms.RandomResizedCrop.get_params
    theirs = [draw(torch.zeros(1, 60, 60), [least, 1], [3 / 4, 4 / 3])[2:] for _ in crops]
    assert alike(np.prod(np.ptp(crops, axis=(1, 2))[:, :2] + 1, 1), np.prod(theirs, 1))


def mixed(x, y, draw):
    partners = (torch.arange(len(x)) ^ 1).clamp(max=len(x) - 1)
    share, blend, (top, bottom, left, right) = *draw[:2], draw[2:6].astype(int)
    inputs = x * (1 - blend) + x[partners] * blend
    inputs[..., top:bottom, left:right] = x[partners][..., top:bottom, left:right]
    return inputs, y * (1 - share) + y[partners] * share


def compare_mixing(folder, loss="cross_entropy", **more):
    values = np.random.default_rng(0).random((SAMPLES, CLASSES), np.float32)
    twin = Twin(folder, None if loss == "cross_entropy" else values)
    settings = {"mixup": 0.8, "cutmix": 1, "augment": {"erase": 0.7}, "seed": 3}
    drawn = draws(SAMPLES, **settings)
    assert 0 < np.count_nonzero(drawn[:STEPS, 1]) < np.count_nonzero(drawn[:STEPS, 0])
    smoothing = {"label_smoothing": 0.1} if loss == "cross_entropy" else {}
    twin.train(loss=loss, **settings | smoothing | more)

    for sample, (top, bottom, left, right) in zip(
        twin.inputs, drawn[:, 6:].astype(int), strict=True
    ):
        T.erase(sample, top, left, bottom - top, right - left, torch.zeros(1), inplace=True)
    function = {"cross_entropy": F.cross_entropy, "l1": F.l1_loss}[loss]
    optimizer, losses = torch.optim.SGD(twin.model.parameters(), 0.01, 0.9), []
    for (x, y), draw in zip(twin.batches(), drawn, strict=False):
        x, y = mixed(x, (F.one_hot(y, CLASSES) if smoothing else y).double(), draw)
        optimizer.zero_grad()
        value = function(twin.model(x), y, **smoothing)
        value.backward()
        optimizer.step()
        losses.append(value.item())
    twin.check()
    assert [line["loss"] for line in metrics(twin.output, "step")] == pytest.approx(losses, 1e-4)


@pytest.mark.parametrize(("backend", "loss"), [("cpu", "cross_entropy"), ("reference", "l1")])
def test_mixup_cutmix_and_erase(tmp_path, backend, loss):
    compare_mixing(tmp_path, loss, backend=backend)


def test_mixup_cutmix_and_erase_on_a_gpu(tmp_path, gpu):
    compare_mixing(tmp_path, gpus=gpu)


def alike(ours, theirs):
    return stats.ks_2samp(ours, theirs).pvalue > 1e-3


@pytest.mark.parametrize("alpha", [0.2, 1, 8])
def test_mixups_shares_follow_the_beta_distribution(alpha):
    shares = draws(20000, mixup=alpha)[:, 0]
    theirs = np.random.default_rng(0).beta(alpha, alpha, 20000).astype(np.float32)
    assert alike(shares.astype(np.float32), theirs)


def test_cutmixs_boxes_are_torchvisions():
    share, blend, top, bottom, left, right = draws(20000, 30, 50, cutmix=1)[:, :6].T
    assert not blend.any() and np.allclose(share, (bottom - top) * (right - left) / 1500)
    random = np.random.default_rng(0)
    half = 0.5 * np.sqrt(1 - random.beta(1, 1, 20000))
    for length, first, end in [(30, top, bottom), (50, left, right)]:
        middle, reach = random.integers(length, size=20000), (half * length).astype(int)
        assert alike(first, (middle - reach).clip(0)) and alike(
            end, (middle + reach).clip(0, length)
        )


def test_erases_boxes_are_torchvisions():
    top, bottom, left, right = draws(8000, 30, 50, augment={"erase": 0.5})[:, 6:].T
    ours = np.stack([top, left, bottom - top, right - left])[:, bottom > top]
    assert ours.shape[1] == pytest.approx(4000, abs=150)
    torch.manual_seed(0)
    erasing, image = transforms.RandomErasing(), torch.zeros(1, 30, 50)
    theirs = [erasing.get_params(image, erasing.scale, erasing.ratio, [0])[:4] for _ in range(4000)]
    assert all(map(alike, ours, np.transpose(theirs)))
