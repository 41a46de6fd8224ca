"""Tokens for Amazon MSK's IAM access control, from AWS's own signer."""

import os
import re
import time
from collections.abc import Mapping
from importlib.util import find_spec
from typing import Any

from tidegate.errors import UsageError
from tidegate.kafka.failures import LoginFailed
from tidegate.kafka.logins import Token

_REGION = re.compile(r"\.kafka(?:-serverless)?\.([a-z0-9-]+)\.amazonaws\.com")
# A signature ends with the credentials that made it, and AWS may replace those only five minutes before their end.
_TRUSTED_SECONDS = 8 * 60


class MskIam:
    def __init__(self, bootstrap_servers: str, options: Mapping[str, str]) -> None:
        """`options` are those of AWS's Java login module."""
        if not find_spec("aws_msk_iam_sasl_signer"):
            raise UsageError("a login by MSK IAM needs the aws extra: pip install '.[aws]' in a clone")
        self._profile, self._role = options.get("awsProfileName"), options.get("awsRoleArn")
        self._session_name = options.get("awsRoleSessionName", "tidegate")
        self._credentials: Any = None
        # It must be the cluster's own region, which need not be this machine's.
        named = _REGION.search(bootstrap_servers.lower())
        self._region = named[1] if named else os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")
        if not self._region:
            raise UsageError("a login by MSK IAM needs the cluster's region, which its address lacks; set AWS_REGION")

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_credentials": None}

    def __call__(self) -> Token:
        from botocore.exceptions import BotoCoreError, ClientError, NoCredentialsError, ProfileNotFound

        try:
            value, expires_ms = self._sign()
        except NoCredentialsError:
            raise LoginFailed(
                "no AWS credentials were found; give this process a role, or set AWS_PROFILE, "
                "or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
            ) from None
        except (ClientError, ProfileNotFound) as error:
            raise LoginFailed(f"AWS gave no credentials: {error}") from None
        except (BotoCoreError, OSError, ValueError, RuntimeError) as error:
            # Not its message, which can quote the output of a credential_process.
            raise LoginFailed(f"AWS gave no credentials: {type(error).__name__}") from None
        return Token(value, min(expires_ms / 1000, time.time() + _TRUSTED_SECONDS))

    def _sign(self) -> Any:
        from aws_msk_iam_sasl_signer import MSKAuthTokenProvider
        from botocore.credentials import CredentialProvider, RefreshableCredentials
        from botocore.exceptions import NoCredentialsError
        from botocore.session import Session

        if self._role:
            return MSKAuthTokenProvider.generate_auth_token_from_role_arn(self._region, self._role, self._session_name)
        # A role that is assumed anew gets another session name, and a broker refuses to renew a login under that.
        if not isinstance(self._credentials, RefreshableCredentials):
            self._credentials = Session(profile=self._profile).get_credentials()
        if not self._credentials:
            raise NoCredentialsError
        provider = CredentialProvider()
        provider.load = self._credentials.get_frozen_credentials
        return MSKAuthTokenProvider.generate_auth_token_from_credentials_provider(self._region, provider)
