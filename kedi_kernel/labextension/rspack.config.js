// The default ids are hashes of absolute paths, which would give each clone another bundle.
module.exports = { optimization: { moduleIds: "natural", chunkIds: "natural", realContentHash: true } };
