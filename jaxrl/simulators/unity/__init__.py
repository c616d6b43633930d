"""Unity scenes, through the protocol of ML-Agents. Only `link` needs grpcio."""
