"""STL, glTF, PTX and E57, and the objects of other libraries."""

import json

import numpy as np
import pye57
import pytest
import trimesh
from pye57 import libe57

import gridproj
from gridproj import read, shapes

BOX = trimesh.creation.box([1, 2, 3])


@pytest.mark.parametrize("kind", ["stl", "stl_ascii", "glb"])
def test_meshes(tmp_path, kind):
    BOX.export(path := tmp_path / f"a.{kind[:3]}", kind)
    cloud = read(path)
    assert len(cloud) == 8
    assert np.array_equal(cloud.points[cloud.faces], BOX.triangles)
    path.write_bytes((data := path.read_bytes()) + bytes(2 * (kind != "glb")))
    assert len(read(path)) == 8
    path.write_bytes((data * (2 if kind == "stl_ascii" else 1))[:-130])
    with pytest.raises(ValueError, match="cut short"):
        read(path)


def test_a_gltf_scene_is_placed_and_reads_only_its_own_folder(tmp_path):
    scene = trimesh.Scene(BOX)
    scene.add_geometry(BOX.copy(), transform=trimesh.transformations.translation_matrix([9, 0, 0]))
    for name, data in trimesh.exchange.gltf.export_gltf(scene, merge_buffers=True).items():
        (tmp_path / name).write_bytes(data)
    cloud, content = read(path := tmp_path / "model.gltf"), json.loads(path.read_text())
    assert (sorted({*cloud.points[:, 0]}), cloud.face_areas().sum()) == ([-0.5, 0.5, 8.5, 9.5], 44)
    for change, message in (
        ({"buffers": [{"uri": "../other.bin"}]}, "its own folder"),
        ({"extensionsRequired": ["KHR_draco_mesh_compression"]}, "compressed with"),
    ):
        path.write_text(json.dumps(content | change))
        with pytest.raises(ValueError, match=message):
            read(path)


def test_predict_and_project_take_a_trimesh(tmp_path):
    model = gridproj.load_model("shapenet-parts", "cpu")
    mesh = gridproj.PointCloud(BOX.vertices, faces=BOX.faces)
    assert np.array_equal(model.predict(BOX), model.predict(mesh))
    assert np.array_equal(model.predict([BOX, BOX.scene()])[1], model.predict(mesh))
    chair = shapes.chair()[0]
    assert np.array_equal(
        gridproj.project(trimesh.PointCloud(chair))[0], gridproj.project(chair)[0]
    )


def test_predict_and_project_take_open3d_objects():
    o3d = pytest.importorskip("open3d", exc_type=ImportError)
    model, chair = gridproj.load_model("shapenet-parts", "cpu"), shapes.chair()[0]
    for cloud in (
        o3d.geometry.PointCloud(o3d.utility.Vector3dVector(chair)),
        o3d.t.geometry.PointCloud(o3d.core.Tensor(chair)),
    ):
        assert np.array_equal(model.predict(cloud), model.predict(chair))
        assert np.array_equal(gridproj.project(cloud)[1], gridproj.project(chair)[1])
    box = o3d.geometry.TriangleMesh.create_box()
    mesh = gridproj.PointCloud(np.asarray(box.vertices), faces=np.asarray(box.triangles))
    assert np.array_equal(model.predict(box), model.predict(mesh))


def test_ptx_scans_are_moved_by_their_poses(tmp_path):
    head, points = "1\n2\n0 0 0\n1 0 0\n0 1 0\n0 0 1\n", "1 2 3 0.5 9 8 7\n0 0 0 0.5\n"
    poses = "1 0 0 0\n0 1 0 0\n0 0 1 0\n0 0 0 1\n", "0 1 0 0\n-1 0 0 0\n0 0 1 0\n10 20 30 1\n"
    (tmp_path / "a.ptx").write_text("".join(head + pose + points for pose in poses), newline="\r\n")
    cloud = read(tmp_path / "a.ptx")
    np.testing.assert_array_equal(
        cloud.points, [[1, 2, 3], [np.nan] * 3, [8, 21, 33], [np.nan] * 3]
    )
    assert (cloud.fields["scan"].tolist(), cloud.fields["blue"][2]) == ([0, 0, 1, 1], 7)


def e57_file(path, scans):
    """Each scan is a point at (1, 0, 3), with whole-number fields and their limits, and a pose."""
    with pye57.E57(str(path), "w") as file:
        image = file.image_file
        for fields, pose in scans:
            scan, prototype = libe57.StructureNode(image), libe57.StructureNode(image)
            columns = {"cartesianX": 1, "cartesianY": 0, "cartesianZ": 3}
            for name in columns:
                prototype.set(name, libe57.FloatNode(image, 0.0))
            for name, (value, most) in fields.items():
                prototype.set(name, libe57.IntegerNode(image, 0, 0, most))
                columns[name] = value
            scan.set("pose", parts := libe57.StructureNode(image))
            for part, numbers in pose.items():
                parts.set(part, node := libe57.StructureNode(image))
                for name, number in numbers.items():
                    node.set(name, libe57.FloatNode(image, float(number)))
            points = libe57.CompressedVectorNode(image, prototype, libe57.VectorNode(image, True))
            scan.set("points", points)
            file.data3d.append(scan)
            arrays, buffers = (
                {n: np.float64([v]) for n, v in columns.items()},
                libe57.VectorSourceDestBuffer(),
            )
            for name, array in arrays.items():
                buffers.append(libe57.SourceDestBuffer(image, name, array, 1, True, True))
            writer = points.writer(buffers)
            writer.write(1)
            writer.close()
    return path


def test_e57_poses_are_read_by_name(tmp_path):
    turn = {"rotation": {"x": 0, "y": 0, "z": 0.5**0.5, "w": 0.5**0.5}}
    shift = {"translation": {"z": 30, "y": 20, "x": 10}}
    cloud = read(e57_file(tmp_path / "a.e57", [({}, pose) for pose in (turn, shift, shift | turn)]))
    np.testing.assert_allclose(cloud.points, [[0, 1, 3], [11, 20, 33], [10, 21, 33]], atol=1e-12)


def test_e57_scans_are_put_on_one_scale(tmp_path):
    def scan(most, brightest):
        colour = {f"color{name}": (most // 5, most) for name in ("Red", "Green", "Blue")}
        return colour | {"intensity": (brightest, brightest)}, {}

    cloud = read(e57_file(tmp_path / "a.e57", [scan(255, 2047), scan(65535, 255)]))
    assert cloud.fields["green"].tolist() == [13107] * 2
    assert cloud.fields["intensity"].tolist() == [2047] * 2
