"""The protobuf messages of Unity's ML-Agents, with the fields that we use."""

from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

# Each field is its number, its type, and its name. A star marks a list. On the wire, a map is a
# list of pairs, and a list of floats or flags is plain bytes, which numpy reads far faster.
_MESSAGES = {
    "DemonstrationMeta": [
        "1 int32 api_version",
        "2 bytes name",  # Unity may cut it in the middle of a character
        "3 int32 number_steps",
        "4 int32 number_episodes",
        "5 float mean_reward",
    ],
    "ActionSpec": ["1 int32 continuous", "2 int32 branch_count", "3 int32* branches"],
    "BrainParameters": [
        "3 int32* old_sizes",
        "6 bool old_is_continuous",
        "7 string brain_name",
        "9 ActionSpec action_spec",
    ],
    "Floats": ["1 bytes data"],
    "Observation": [
        "1 int32* shape",
        "2 int32 compression",
        "3 bytes compressed",
        "4 Floats floats",
        "5 int32* channel_mapping",
        "6 int32* dimension_properties",
        "7 int32 observation_type",
        "8 string name",
    ],
    "AgentInfo": [
        "7 float reward",
        "8 bool done",
        "9 bool max_step_reached",
        "10 int32 id",
        "11 bytes forbidden",
        "13 Observation* observations",
        "15 float group_reward",
    ],
    "AgentAction": ["1 float* old_values", "6 float* continuous", "7 int32* discrete"],
    "Record": ["1 AgentInfo info", "2 AgentAction action"],
    "Capabilities": [
        "1 bool basics",
        "2 bool concatenated_images",
        "3 bool channel_mappings",
        "4 bool hybrid_actions",
        "6 bool variable_lengths",
        "7 bool groups",
    ],
    "Greeting": [
        "2 string protocol",
        "5 BrainParameters* brains",
        "7 string package",
        "8 Capabilities capabilities",
    ],
    "Welcome": [
        "1 int32 seed",
        "2 string protocol",
        "3 string package",
        "4 Capabilities capabilities",
        "5 int32 areas",
    ],
    "AgentInfos": ["1 AgentInfo* each"],
    "AgentActions": ["1 AgentAction* each"],
    "BrainInfos": ["1 string name", "2 AgentInfos agents"],
    "BrainActions": ["1 string name", "2 AgentActions agents"],
    "News": ["2 BrainInfos* brains", "3 bytes side_channels"],
    "Orders": ["1 BrainActions* brains", "4 int32 command", "5 bytes side_channels"],
    "Output": ["1 News news", "2 Greeting greeting"],
    "Input": ["1 Orders orders", "2 Welcome welcome"],
    "Header": ["1 int32 status"],
    "Message": ["1 Header header", "2 Output output", "3 Input input"],
}


def _build_classes() -> dict[str, Any]:
    file = descriptor_pb2.FileDescriptorProto(name="unity.proto", package="unity", syntax="proto3")
    for message_name, fields in _MESSAGES.items():
        message = file.message_type.add(name=message_name)
        for number, kind, name in map(str.split, fields):
            field = message.field.add(name=name, number=int(number))
            field.label = field.LABEL_REPEATED if kind.endswith("*") else field.LABEL_OPTIONAL
            if (kind := kind.removesuffix("*")) in _MESSAGES:
                field.type, field.type_name = field.TYPE_MESSAGE, f".unity.{kind}"
            else:
                field.type = field.Type.Value(f"TYPE_{kind.upper()}")
    # A pool of our own cannot clash with the messages of ML-Agents' own package.
    return message_factory.GetMessages([file], descriptor_pool.DescriptorPool())


_CLASSES = _build_classes()
DemonstrationMeta = _CLASSES["unity.DemonstrationMeta"]
BrainParameters = _CLASSES["unity.BrainParameters"]
Record = _CLASSES["unity.Record"]
Message = _CLASSES["unity.Message"]

SERVICE, METHOD = "communicator_objects.UnityToExternalProto", "Exchange"
OK, GOODBYE = 200, 400  # a header's status
STEP, RESET = 0, 1  # a command


def read_action_sizes(brain: Any) -> tuple[int, tuple[int, ...]]:
    """The number of continuous actions, and the size of each discrete branch."""
    dimensions, branches = brain.action_spec.continuous, tuple(brain.action_spec.branches)
    if dimensions or branches:
        return dimensions, branches
    sizes = tuple(brain.old_sizes)
    return (sum(sizes), ()) if brain.old_is_continuous else (0, sizes)


def add_action(brain: Any, continuous: list[float], discrete: list[int]) -> None:
    """Packages from before hybrid actions read `old_values`."""
    old_values = [*continuous, *discrete]
    brain.agents.each.add(continuous=continuous, discrete=discrete, old_values=old_values)
