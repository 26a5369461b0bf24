"""Prints the token of AWS's own MSK signer at a fixed time: msk_token.py REGION 20270115T080000Z.

The credentials come from the environment.
"""

import sys
from datetime import datetime
from unittest import mock

from aws_msk_iam_sasl_signer import MSKAuthTokenProvider

region, time = sys.argv[1:]
with mock.patch("botocore.auth.get_current_datetime", return_value=datetime.strptime(time, "%Y%m%dT%H%M%S%z")):
    print(MSKAuthTokenProvider.generate_auth_token(region)[0])
