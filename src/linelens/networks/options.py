"""The settings that shape a network. None leaves the choice to the family."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

Count = Annotated[int, Meta(ge=1)]
Share = Annotated[float, Meta(ge=0, lt=1)]


class NetworkOptions(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    model: str = "auto"
    """`auto`, `patches`, `compact`, `trimmed`, `agents`, `scouts`, `shufflenet_v2_x1_0` or a timm name."""
    pretrained: bool = True
    """Whether a backbone starts from ImageNet weights."""
    weights: str | None = None
    """A local .safetensors file to use instead of downloading those weights."""
    body: Literal["small", "large"] | None = None
    """The size of MobileNetV3 whose features the patch model remembers."""
    narrow: bool | None = None
    """Cut the channels of that body which the product's images hardly need. That halves its work."""
    tune: bool = True
    """Give the patch model a second branch, tuned on crops of the labelled defects."""
    learn_flaws: bool = True
    """Teach the other families an anomaly check, on synthetic flaws."""
    tune_all: bool = False
    """Also train a pretrained backbone's first layers and wide depthwise filters, which nearly doubles the time."""
    pooling: Literal["mean", "mean+max"] | None = None
    """How a feature map is reduced. The maximum keeps a small defect from being averaged away."""
    dropout: Share | None = None
    """Dropout before the heads."""
    refit_values: bool = True
    """After training with dropout, which pulls values towards their mean, refit their slopes without it."""
    signed_heat: bool = True
    """Keep the sign of value heat maps, which Grad-CAM's ReLU would drop."""
    agents: Count | None = None
    """Agents or scouts per image (N)."""
    moves: Count | None = None
    """Windows that each one reads (T)."""
    window: Annotated[int, Meta(ge=8)] | None = None
    """Side of a window in pixels (w)."""
    trajectories: Count = 1
    """Sampled runs per training image (C)."""
    hidden: Count = 48
    """Units in each GRU."""
    estimator: Literal["fast", "paper"] = "fast"
    """`paper` trains agents by Eq. 22 alone, from random starts."""
    step_losses: bool = True
    """Score the vote after every step, not only after the last."""
    reward_baseline: bool = True
    """Subtract the mean reward in the policy gradient."""
    entropy: Annotated[float, Meta(ge=0)] = 0.01
    """Weight of the bonus that keeps a policy exploring."""
    pretrained_locator: bool | None = None
    """Read the scouts' overview with MobileNetV3-Small; by default, for images up to 1.2 megapixels with masks."""
    step_lengths: bool = False
    """Let the policy choose steps of a half, one or two windows."""
    window_shapes: bool = False
    """Let the policy choose a square, large, wide or tall window."""
    attention: bool = False
    """Weigh the other agents' messages by attention instead of averaging them."""
