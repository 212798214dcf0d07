"""Small files under the names that the manual's examples use."""

import numpy as np
from onnx_decoders import CausalOp
from onnx_support import floats, make_model, node, save
from PIL import Image
from safetensors.numpy import save_file

STAND_INS = {"model.onnx", "m.onnx", "resnet50.onnx"}


def make_stand_ins(folder, prefix):
    classifier = make_model(
        [
            node("GlobalAveragePool", "image", "means"),
            node("Flatten", "means", "row"),
            node("MatMul", "row weights", "logits"),
        ],
        {"image": (np.float32, ["batch", 3, 224, 224])},
        {"weights": floats(3, 1000)},
        outputs="logits",
    )
    save(classifier, folder, "resnet50.onnx")
    save(make_model([node("Relu", "x")], {"x": floats(1, 4)}), folder, "model.onnx")
    save(make_model([node("Relu", "x")], {"x": (np.float32, None)}), folder, "m.onnx")
    doubled = [node("Concat", "x x x x", "deep", axis=1), node("DepthToSpace", "deep", blocksize=2)]
    save(make_model(doubled, {"x": (np.float32, [1, 3, "h", "w"])}), folder, "upscaler.onnx")
    save(CausalOp().model(), folder, "decoder.onnx")
    table = floats(1000, 64).astype(np.float16)
    save_file({"table": table}, folder / "model.safetensors", {"format": "pt"})
    np.save(folder / "input.npy", floats(1, 4))
    (folder / "labels.txt").write_text("".join(f"class {i}\n" for i in range(1000)))
    (folder / "buffers.csv").write_text("lower,upper,size\n0,2,64\n1,3,32\n")
    (folder / "photos").mkdir()
    for name in ["cat.png", "photo.jpg", "photos/a.jpg", "photos/b.jpg"]:
        Image.new("RGB", (8, 8), "orange").save(folder / name)
    (folder / ".local").symlink_to(prefix)
    (folder / "build").mkdir()
    (folder / "build/dunnage").symlink_to(prefix / "bin/dunnage")
