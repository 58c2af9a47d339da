"""Google's error replies, with the codes, wording and details that its users have reported."""

from urllib.parse import quote

from google.rpc import error_details_pb2 as details

LEGACY_BAN = "constraints/iam.disableServiceAccountKeyCreation"
MANAGED_BAN = "constraints/iam.managed.disableServiceAccountKeyCreation"
ACCOUNT_BAN = "constraints/iam.disableServiceAccountCreation"


class Failure(Exception):
    def __init__(self, code, message="The emulator was told to fail.", *extra):
        super().__init__(message)
        self.code, self.message, self.details = code, message, extra


def denied(permission):
    info = details.ErrorInfo(reason="IAM_PERMISSION_DENIED", domain="iam.googleapis.com")
    return Failure("PERMISSION_DENIED", f"Permission '{permission}' denied on resource (or it may not exist).", info)


def api_disabled():
    info = details.ErrorInfo(reason="SERVICE_DISABLED", domain="googleapis.com")
    return Failure(
        "PERMISSION_DENIED", "Secret Manager API has not been used in project before or it is disabled.", info
    )


def unauthenticated():
    return Failure("UNAUTHENTICATED", "Request had invalid authentication credentials.")


def stale_etag():
    return Failure(
        "ABORTED",
        "There were concurrent policy changes. Please retry the whole read-modify-write with exponential backoff.",
    )


def exhausted(message, seconds):
    return Failure("RESOURCE_EXHAUSTED", message, details.RetryInfo(retry_delay={"seconds": seconds}))


def banned(constraint, subject):
    if constraint == MANAGED_BAN:
        info = details.ErrorInfo(
            reason="CUSTOM_ORG_POLICY_VIOLATION", domain="googleapis.com", metadata={"customConstraints": constraint}
        )
        return Failure("FAILED_PRECONDITION", "Operation denied by org policy.", info)
    message = {
        LEGACY_BAN: "Key creation is not allowed on this service account.",
        ACCOUNT_BAN: "Service account creation is not allowed on this project.",
    }[constraint]
    subject = f"{subject}?configvalue={quote(subject.rpartition('/')[2])}"
    violation = {"type": constraint, "description": message, "subject": subject}
    return Failure("FAILED_PRECONDITION", message, details.PreconditionFailure(violations=[violation]))


def wrong_location(project_number, region):
    constraint, subject = "constraints/gcp.resourceLocations", f"orgpolicy:projects/{project_number}"
    message = f"Constraint {constraint} violated for [{subject}] attempting to create a secret in [{region}]."
    violation = {"type": constraint, "description": message, "subject": subject}
    return Failure("FAILED_PRECONDITION", message, details.PreconditionFailure(violations=[violation]))
