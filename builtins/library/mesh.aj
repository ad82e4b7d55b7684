// Meshes
//
// A point on a face with the corners a, b and c is `u * a + v * b + (1 - u - v) * c`.
// See [bvh-and-mesh.md](bvh-and-mesh.md).

struct _Mesh {
    nodes: vec<8, i32>[]
    groups: vec2i[]
    dipoles: vec<8, i32>[]  // the bits of each node's _Dipole; empty unless they were asked for
    points: vec3[]
    velocities: vec3[]      // empty if there are none
    indices: i32[]
    bvh: u64
}

struct MeshQuery { id: u64, shape: _Shape, walk: _Walk }

// A struct with the mesh's arrays `points`, `velocities` and `indices`.
func mesh_get(id: u64) {
    return _lookup(id, _Mesh)
}

// The id of the mesh's tree, for the `bvh_` functions. Its items are the faces.
func mesh_get_bvh(id: u64) -> u64 {
    return mesh_get(id).bvh
}

// The `root` that confines a ray to the faces of `group`. If there are none, it is -1, which stands
// for all faces.
func mesh_get_group_root(id: u64, group: i32) -> i32 {
    return _group_root(mesh_get(id), group)
}

// `indices[index]`: corner k of face f has the index `3 * f + k`.
func mesh_get_index(id: u64, index: i32) -> i32 {
    return mesh_get(id).indices[index]
}

// `points[indices[index]]`.
func mesh_get_point(id: u64, index: i32) -> vec3 {
    let mesh = mesh_get(id)
    return mesh.points[mesh.indices[index]]
}

// `velocities[indices[index]]`, or zero for a mesh without velocities.
func mesh_get_velocity(id: u64, index: i32) -> vec3 {
    let mesh = mesh_get(id)
    return mesh.velocities[mesh.indices[index]] if len(mesh.velocities) > 0 else vec3()
}

// The position of a point on a face.
func mesh_eval_position(id: u64, face: i32, bary_u: f32, bary_v: f32) -> vec3 {
    return _weights(bary_u, bary_v) * _corners(mesh_get(id), face)
}

// The velocity of a point on a face, or zero for a mesh without velocities.
func mesh_eval_velocity(id: u64, face: i32, bary_u: f32, bary_v: f32) -> vec3 {
    let mesh = mesh_get(id)
    if len(mesh.velocities) == 0 { return vec3() }
    return _weights(bary_u, bary_v) * _at_corners(mesh.velocities, mesh.indices, face)
}

// The unit normal on the side from which the face's corners run anticlockwise, or zero if the face
// has no area.
func mesh_eval_face_normal(id: u64, face: i32) -> vec3 {
    return _unit_normal(_corners(mesh_get(id), face))
}

// Starts a query for the faces whose bounding boxes meet the box from `low` to `high`.
func mesh_query_aabb(id: u64, low: vec3, high: vec3) -> MeshQuery {
    return MeshQuery(id, _box_shape(low, high), _walk_from(mesh_get(id), -1))
}

// Starts a query for the faces that have a point within `radius` of `center`.
func mesh_query_sphere(id: u64, center: vec3, radius: f32) -> MeshQuery {
    return MeshQuery(id, _sphere_shape(center, radius), _walk_from(mesh_get(id), -1))
}

// Sets `index` to the query's next face, or returns false.
func mesh_query_next(inout query: MeshQuery, inout index: i32) -> bool {
    let mesh = mesh_get(query.id)
    let shape = query.shape
    var face = -1
    while (face < 0) & (query.walk.cursor != query.walk.stop) {
        face = _next_item(mesh, query.walk, _meets_shape, shape)
        if shape.kind == _SPHERE and face >= 0 {
            let _, square = _closest_on_face(_corners(mesh, face), shape.center)
            face = where(square <= shape.radius_squared, face, -1)
        }
    }
    index = where(face >= 0, face, index)
    return face >= 0
}

// Another name for `mesh_query_next`.
func mesh_query_aabb_next(inout query: MeshQuery, inout index: i32) -> bool {
    return mesh_query_next(query, index)
}

func _weights(u: f32, v: f32) -> vec3 {
    return vec3(u, v, 1.0 - u - v)
}

// A face's corners are the rows.
func _corners(mesh: _Mesh, face: i32) -> mat33 {
    return _at_corners(mesh.points, mesh.indices, face)
}

func _at_corners(values: vec3[], indices: i32[], face: i32) -> mat33 {
    var rows: mat33
    static for k in 0..3 { rows[k] = values[indices[3 * face + k]] }
    return rows
}

func _relative_to(corners: mat<3, 3, T>, origin: vec<3, T>) -> mat<3, 3, T> {
    return matrix_from_rows(corners[0] - origin, corners[1] - origin, corners[2] - origin)
}

func _unit_normal(corners: mat<3, 3, T>) -> vec<3, T> {
    return normalize(cross(corners[1] - corners[0], corners[2] - corners[0]))
}

// Makes `for index in query` take the steps of `mesh_query_next`.
func iter_next(inout query: MeshQuery, inout index: i32) -> bool {
    return mesh_query_next(query, index)
}
