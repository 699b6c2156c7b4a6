"""Runs the manual's examples on the SageMaker SDK, and prints the requests that they make as JSON.

Every client is a mock. test_sagemaker.py starts this with no network and no credentials.
"""

import json
import re
import sys
from pathlib import Path

from botocore.client import BaseClient
from botocore.exceptions import ClientError
from botocore.validate import validate_parameters

requests = {}


class Submitted(BaseException):
    """Ends an example before it waits for its job."""


def call(client, operation, parameters):
    validate_parameters(
        parameters, client.meta.service_model.operation_model(operation).input_shape
    )
    if operation.endswith("Job"):
        requests[operation] = parameters
        raise Submitted
    if client.meta.service_model.service_name == "iam":
        raise ClientError({"Error": {"Code": "AccessDenied"}}, operation)
    return {"Account": "123456789012", "Arn": "arn:aws:iam::123456789012:user/someone"}


BaseClient._make_api_call = call
manual = Path(sys.argv[1]).read_text().replace("ACCOUNT", "123456789012")
names = {}
for example in re.findall(r"```python\n(.*?)```", manual, re.DOTALL):
    try:
        exec(example, names)
    except Submitted:
        continue
print(json.dumps(requests))
