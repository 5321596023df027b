"""One line for each operator and each way of using it."""

import itertools

import numpy as np

from tests.autodiff.checker import case, w, x

IMAGE, ROW, POSITIVE = x(2, 4, 5, 6), x(3, 7, low=-4, high=7), x(3, 4, low=0.3)
MS = "com.microsoft."

ELEMENTWISE = [
    *(case(name, ROW) for name in ("Identity", "Neg", "Abs", "Erf", "Sin", "Cos", "Atan", "Asinh")),
    *(case(name, ROW) for name in ("Relu", "LeakyRelu", "Sigmoid", "Tanh", "HardSigmoid", "Gelu")),
    *(case(name, ROW) for name in ("HardSwish", "Elu", "Selu", "Celu", "Softplus", "Softsign")),
    *(case(name, ROW) for name in ("Mish", "ThresholdedRelu", "Shrink", "Dropout")),
    *(case(name, POSITIVE) for name in ("Reciprocal", "Sqrt", "Exp", "Log", "Sinh", "Cosh")),
    *(case(name, x(9, low=-0.8, high=0.8)) for name in ("Tan", "Asin", "Acos", "Atanh")),
    case("Acosh", x(9, low=1.2)),
    *(case(name, x(2, 1, 4), POSITIVE) for name in ("Add", "Sub", "Mul", "Div")),
    *(case(name, x(2, 1, 4), POSITIVE, x(4, low=-1)) for name in ("Sum", "Mean", "Max", "Min")),
    case("Mul", x(), ROW),
    case("Mod", x(3, 4, low=-5, high=5), x(4, low=0.9), fmod=1),
    case("Pow", POSITIVE, x(4)),
    case("Pow", ROW, 2.0),
    case("Pow", ROW, 3),
    case("Where", w(3, 1) > 0, ROW, x(7)),
    case("Cast", ROW, to=11),
    case("CastLike", ROW, w(1)),
    case("Clip", ROW, 0.0, 6.0),
    case("Clip", ROW, None, 1.5),
    case("Clip", ROW, x(low=-1, high=0), x(low=2, high=3)),
    case("Clip", ROW, min=-1.0, max=2.0, opset=9),
    case("Dropout", ROW, ratio=0.3, opset=7),
    *(case(name, ROW, alpha=a) for name in ("LeakyRelu", "Elu", "Celu") for a in (0.3, 1.7)),
    case("HardSigmoid", ROW, alpha=0.3, beta=0.1),
    case("PRelu", IMAGE, x(4, 1, 1)),
    case("Gelu", ROW, approximate="tanh"),
    case("Swish", ROW, alpha=1.3, opset=24),
    *(
        case(name, x(2, 3, 4), opset=opset, **axis)
        for name in ("Softmax", "LogSoftmax")
        for opset in (11, 13)
        for axis in ({}, {"axis": 1}, {"axis": -1})
    ),
]

AUTO_PADS = [{"auto_pad": mode} for mode in ("SAME_UPPER", "SAME_LOWER", "VALID")]
WINDOWS = [
    *(case("Conv", IMAGE, w(3, 4, 2, 3), strides=[2, 2], **padding) for padding in AUTO_PADS),
    case("Conv", IMAGE, x(6, 2, 3, 2), x(6), group=2, strides=[2, 1], pads=[1, 0, 2, 1]),
    case("Conv", x(1, 16, 7, 8), w(16, 1, 5, 5), group=16, strides=[2, 2], pads=[2] * 4),
    case("Conv", x(1, 16, 6, 7), w(16, 16, 1, 1), strides=[2, 2]),
    case("Conv", x(1, 3, 9, 8), w(5, 3, 4, 4), strides=[4, 4]),
    case("Conv", x(2, 3, 9), w(4, 3, 3), dilations=[2]),
    case("Conv", x(1, 8, 3, 4, 5), w(2, 8, 2, 3, 3), strides=[1, 2, 2], pads=[1] * 6),
    *(case("ConvTranspose", IMAGE, w(4, 2, 3, 3), strides=[2, 2], **p) for p in AUTO_PADS),
    case("ConvTranspose", IMAGE, x(4, 3, 2, 3), x(6), group=2, strides=[2, 1], dilations=[1, 2]),
    case("ConvTranspose", IMAGE, w(4, 2, 3, 3), strides=[2, 2], output_shape=[10, 12]),
    case("ConvTranspose", IMAGE, w(4, 2, 3, 3), strides=[2, 2], output_shape=[12, 14]),
    case(
        "ConvTranspose", IMAGE, w(4, 1, 3, 3), strides=[2, 2], pads=[1] * 4, output_padding=[1, 1]
    ),
    *(
        case(name, x(1, 2, 7, 8), kernel_shape=[3, 2], strides=[2, 3], **options)
        for name in ("MaxPool", "AveragePool", "LpPool")
        for options in (*AUTO_PADS, {"ceil_mode": 1, "pads": [1, 1, 1, 1]}, {"dilations": [2, 2]})
    ),
    case("MaxPool", x(2, 2, 9), kernel_shape=[3], outputs=2),
    case("MaxPool", IMAGE, kernel_shape=[2, 2], outputs=2, storage_order=1),
    case("AveragePool", IMAGE, kernel_shape=[3, 3], pads=[1] * 4, count_include_pad=1),
    case("AveragePool", IMAGE, kernel_shape=[5, 6]),
    *(case(f"Global{kind}Pool", IMAGE) for kind in ("Max", "Average", "Lp")),
    case("MaxUnpool", x(1, 1, 2, 2), [[[[5, 7], [13, 10]]]], kernel_shape=[2, 2], strides=[2, 2]),
    case(
        "MaxUnpool", x(1, 1, 1, 2), [[[[5, 7]]]], [1, 1, 3, 5], kernel_shape=[2, 2], strides=[2, 2]
    ),
    case("Col2Im", x(1, 8, 12), [4, 5], [2, 2]),
    case("Col2Im", x(1, 4, 6), [4, 5], [2, 2], strides=[2, 2], pads=[1, 1, 0, 1]),
]

PICTURE = x(1, 2, 5, 6)
COORDINATES = (
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
)
ROUNDINGS = ("round_prefer_floor", "round_prefer_ceil", "floor", "ceil")
RESAMPLING = [
    *(
        case("Resize", PICTURE, None, [1, 1, 1.7, 0.6], mode=m, coordinate_transformation_mode=c)
        for m, c in itertools.product(("nearest", "linear", "cubic"), COORDINATES)
    ),
    *(case("Resize", PICTURE, None, None, [1, 2, 10, 4], nearest_mode=r) for r in ROUNDINGS),
    *(
        case("Resize", PICTURE, None, None, [1, 2, 3, 2], mode=m, antialias=1)
        for m in ("linear", "cubic")
    ),
    *(
        case(
            "Resize",
            PICTURE,
            None,
            None,
            [7, 4],
            axes=[2, 3],
            mode="linear",
            keep_aspect_ratio_policy=p,
        )
        for p in ("not_larger", "not_smaller")
    ),
    case("Resize", PICTURE, None, [1, 1, 2.0, 3]),
    case("Resize", PICTURE, None, [1, 1, 1.1, 2], mode="linear"),
    case("Resize", PICTURE, None, [1, 2.0, 1.5, 1], mode="linear"),
    case(
        "Resize", PICTURE, None, [1, 1, 2.0, 2], mode="cubic", exclude_outside=1, cubic_coeff_a=-0.5
    ),
    case(
        "Resize",
        PICTURE,
        [0, 0, 0.2, 0.4, 1, 1, 0.9, 1.3],
        None,
        [1, 2, 4, 4],
        mode="linear",
        coordinate_transformation_mode="tf_crop_and_resize",
        extrapolation_value=3.0,
    ),
    case("Resize", PICTURE, w(0), w(0), [1, 2, 7, 7], mode="linear", opset=11),
    case(
        "Resize",
        PICTURE,
        w(0),
        [1, 1, 2.0, 2],
        coordinate_transformation_mode="tf_half_pixel_for_nn",
        opset=11,
    ),
    *(
        case("Resize", PICTURE, [1, 1, s, s], mode=m, opset=10)
        for m in ("nearest", "linear")
        for s in (0.6, 1.5)
    ),
    case("Upsample", PICTURE, [1, 1, 2.0, 1.5], mode="linear", opset=9),
    case("Upsample", PICTURE, scales=[1.0, 1.0, 2.0, 2.0], opset=7),
    *(case("Pad", PICTURE, [0, 0, 2, 1, 0, 0, 3, 2], mode=m) for m in ("reflect", "edge", "wrap")),
    case("Pad", PICTURE, [1, -1, -2, 2], x(), [2, -1]),
    case("Pad", PICTURE, pads=[0, 0, 1, 1, 0, 0, 0, 2], value=1.5, opset=7),
    case("CenterCropPad", PICTURE, [3, 9], axes=[2, 3]),
    *(
        case(
            "GridSample",
            PICTURE,
            x(1, 3, 4, 2, low=-1.41, high=1.3),
            mode=m,
            padding_mode=p,
            align_corners=a,
        )
        for m, p, a in itertools.product(
            ("linear", "nearest", "cubic"), ("zeros", "border", "reflection"), (0, 1)
        )
    ),
    case("GridSample", PICTURE, w(1, 3, 4, 2), mode="bilinear", opset=16),
    case(MS + "GridSample", PICTURE, w(1, 3, 4, 2)),
    case("AffineGrid", x(2, 2, 3), [2, 1, 3, 4]),
    case(
        "DeformConv",
        x(1, 4, 4, 5),
        w(2, 2, 2, 2),
        x(1, 16, 2, 5, low=-1.3),
        w(2),
        x(1, 8, 2, 5),
        group=2,
        offset_group=2,
        strides=[2, 1],
        pads=[1, 0, 0, 1],
    ),
    *(
        case(
            "RoiAlign",
            IMAGE,
            [[0.3, 0.6, 9.1, 7.7], [2.2, 1.1, 14.5, 3.9]],
            [1, 0],
            opset=opset,
            output_height=2,
            output_width=3,
            spatial_scale=0.5,
            sampling_ratio=ratio,
        )
        for opset, ratio in ((10, 2), (16, 0))
    ),
]

BLOCK = x(3, 4, 5)
INDEXING = [
    case("Reshape", BLOCK, [0, -1]),
    case("Flatten", BLOCK, axis=2),
    case("Squeeze", x(3, 1, 2)),
    case("Unsqueeze", BLOCK, axes=[0, 3], opset=11),
    case("Transpose", BLOCK),
    case("Transpose", BLOCK, perm=[1, 2, 0]),
    case("Expand", x(3, 1), [2, 1, 4]),
    case("Tile", BLOCK, [2, 1, 3]),
    case("Concat", BLOCK, w(3, 4, 1), x(3, 4, 2), axis=-1),
    case("Split", BLOCK, [1, 3], axis=1, outputs=2),
    case("Split", BLOCK, axis=-1, num_outputs=3, outputs=3),
    case("Split", BLOCK, split=[2, 1], outputs=2, opset=11),
    case("Slice", BLOCK, [1, -1], [9, -9], [1, 2], [2, -2]),
    case("Slice", IMAGE, [3, 1], [99, 5], [2, 3], [2, 3]),
    case("Slice", BLOCK, starts=[1, 0], ends=[2, -1], opset=9),
    case("Gather", BLOCK, -1, axis=1),
    case("Gather", BLOCK, [[0, 2], [2, -1]], axis=-1),
    case("GatherElements", x(2, 3), [[0, 0], [2, -2]], axis=1),
    case("GatherND", BLOCK, [[[1], [1]], [[0], [3]], [[2], [1]]], batch_dims=1),
    case("Compress", BLOCK, [True, False, True], axis=0),
    case("TopK", BLOCK, [2], axis=1, outputs=2, largest=0),
    case("TopK", BLOCK, k=2, outputs=2, opset=9),
    *(
        case(name, x(4, 2), places, x(2, 2, low=-1), reduction=reduction)
        for name, places in (("ScatterElements", [[0, 3], [2, 1]]), ("ScatterND", [[3], [1]]))
        for reduction in ("none", "add", "max", "min")
    ),
    case("Scatter", x(2, 4), [[1, 3]], x(1, 2), axis=1, opset=9),
    *(case("DepthToSpace", x(1, 8, 2, 3), blocksize=2, mode=mode) for mode in ("DCR", "CRD")),
    case("SpaceToDepth", x(1, 2, 4, 6), blocksize=2),
    case("Trilu", BLOCK, 1, upper=0),
    case("ReverseSequence", BLOCK, [1, 3, 2, 3]),
]

REDUCERS = ["Sum", "Mean", "Max", "Min", "Prod", "L1", "L2", "LogSum", "LogSumExp", "SumSquare"]
TOKENS = x(2, 3, 8)
ALGEBRA = [
    *(case(f"Reduce{name}", POSITIVE, [-1], keepdims=0) for name in REDUCERS),
    *(case(f"Reduce{name}", POSITIVE, axes=[0], opset=11) for name in REDUCERS),
    case("ReduceMax", BLOCK),
    case("ReduceSum", BLOCK, noop_with_empty_axes=1),
    case("ReduceMean", IMAGE, [-1, -2], keepdims=0),
    case("ReduceProd", x(2, 2)._replace(value=np.float32([[0, 2], [3, 4]])), [1]),
    case("DFT", x(2, 5, 3, 2), inverse=1, opset=17),
    case("DFT", x(2, 3, 6, 1), 8, onesided=1),
    case("CumSum", BLOCK, 1, exclusive=1),
    *(
        case("MatMul", x(*a), x(*b))
        for a, b in (((2, 1, 3, 4), (5, 4, 2)), ((4,), (2, 4, 3)), ((2, 3, 4), (4,)), ((4,), (4,)))
    ),
    case("Gemm", x(3, 4), x(4, 2), x(2), alpha=0.5, beta=2.0),
    case("Gemm", x(4, 3), x(2, 4), transA=1, transB=1),
    case("Einsum", BLOCK, x(3, 2, 5), equation="bik, bjk -> bij"),
    case("Einsum", BLOCK, x(1, 5, 2), equation="...ik,...kj"),
    case("Einsum", BLOCK, equation="ijk->ki"),
    case("BatchNormalization", IMAGE, w(4), w(4), w(4), w(4, low=0.5), epsilon=0.1),
    case("BatchNormalization", IMAGE, x(4), w(4), w(4), w(4, low=0.5), spatial=1, opset=7),
    case("InstanceNormalization", IMAGE, x(4), x(4)),
    case("LayerNormalization", BLOCK, x(4, 5), x(4, 5), axis=1),
    case("LayerNormalization", BLOCK, w(5), outputs=3),
    case("GroupNormalization", IMAGE, x(4), w(4), num_groups=2),
    case("RMSNormalization", BLOCK, x(5), opset=23),
    case("MeanVarianceNormalization", IMAGE),
    *(case("LpNormalization", BLOCK, p=p, axis=1) for p in (1, 2)),
    case("LRN", IMAGE, size=3, alpha=0.5),
    case("Attention", x(1, 2, 3, 4), x(1, 2, 5, 4), x(1, 2, 5, 2), w(3, 5), opset=23),
    case(
        "Attention",
        TOKENS,
        x(2, 3, 4),
        x(2, 3, 4),
        q_num_heads=2,
        kv_num_heads=1,
        is_causal=1,
        opset=23,
    ),
    case("RotaryEmbedding", x(1, 2, 3, 4), w(1, 3, 2), w(1, 3, 2), opset=23),
    case("RNN", TOKENS, w(1, 2, 8), w(1, 2, 2), hidden_size=2, direction="reverse", outputs=2),
    case("RNN", TOKENS, w(1, 2, 8), w(1, 2, 2), hidden_size=2, activations=["Sigmoid"]),
    case("GRU", TOKENS, w(1, 6, 8), w(1, 6, 2), hidden_size=2, activations=["Sigmoid", "Tanh"]),
    *(
        case("GRU", TOKENS, w(1, 6, 8), w(1, 6, 2), w(1, 12), hidden_size=2, linear_before_reset=r)
        for r in (0, 1)
    ),
    case(
        "LSTM",
        TOKENS,
        w(2, 8, 8),
        w(2, 8, 2),
        w(2, 16),
        None,
        x(2, 3, 2),
        hidden_size=2,
        direction="bidirectional",
        outputs=3,
    ),
]

FUSED = [
    *(case(MS + name, ROW) for name in ("Gelu", "FastGelu", "QuickGelu")),
    *(case(MS + name, ROW, w(7)) for name in ("BiasGelu", "FastGelu")),
    case(
        MS + "FusedConv",
        PICTURE,
        w(2, 2, 1, 1),
        w(2),
        activation="LeakyRelu",
        activation_params=[0.2],
    ),
    case(MS + "FusedConv", PICTURE, w(2, 2, 1, 1), w(2), PICTURE, activation="Tanh"),
    case(MS + "FusedGemm", ROW, w(7, 2), w(2), activation="LeakyRelu", activation_alpha=0.2),
    case(MS + "FusedMatMul", BLOCK, x(3, 2, 5), transB=1, alpha=0.5),
    case(MS + "FusedMatMul", BLOCK, x(4, 5, 2), transBatchA=1),
    case(MS + "TransposeMatMul", BLOCK, x(3, 4, 2), transA=1),
    case(MS + "SkipLayerNormalization", TOKENS, x(2, 3, 8, low=0), w(8), w(8), w(8)),
    case(MS + "SkipSimplifiedLayerNormalization", TOKENS, x(2, 3, 8, low=0), w(8)),
    case("SimplifiedLayerNormalization", TOKENS, w(8)),
    case(MS + "Attention", TOKENS, w(8, 24), w(24), None, None, w(2, 2, 3, 3), num_heads=2),
    case(MS + "MultiHeadAttention", TOKENS, x(2, 5, 8), x(2, 5, 4), w(20), num_heads=2),
    case("ImageScaler", PICTURE, scale=0.5, bias=[1.0, 2.0], opset=8),
]

CASES = [*ELEMENTWISE, *WINDOWS, *RESAMPLING, *INDEXING, *ALGEBRA, *FUSED]
