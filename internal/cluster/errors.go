package cluster

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trueup-dev/trueup/internal/object"
	"github.com/trueup-dev/trueup/internal/redact"
)

// The server answers 500, as if it were in trouble, when an apply does not fit the schema.
var (
	schemaFault  = regexp.MustCompile(`(?s)failed to create typed patch object \(.*?\): (?:errors:\s*)?(.*)`)
	unknownField = regexp.MustCompile(`(?m)^\s*(\..*): field not declared in schema$`)
	quotedValue  = regexp.MustCompile(`^(?:Invalid value|Unsupported value|Duplicate value|Not found): `)
	immutable    = regexp.MustCompile(`immutable|may not change once set|cannot change roleRef|updates to .* are forbidden|may not change fields other than`)
)

func getAPIStatus(err error) metav1.Status {
	if known := apierrors.APIStatus(nil); errors.As(err, &known) {
		return known.Status()
	}
	return metav1.Status{}
}

// A 404 that does not name the object is about its kind or its namespace.
func isAbsent(err error, id object.ID) bool {
	details := getAPIStatus(err).Details
	return apierrors.IsNotFound(err) && !apierrors.IsUnexpectedServerError(err) && details != nil && details.Name == id.Name
}

// IsConflict reports whether a write failed because the object is no longer as it was seen.
func IsConflict(err error) bool {
	if apierrors.IsInvalid(err) {
		return strings.Contains(err.Error(), "metadata.uid")
	}
	return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err)
}

// IsInvalidObject reports whether the server found fault with the object itself, so
// that sending it again soon is of no use.
func IsInvalidObject(err error) bool {
	return apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) || apierrors.IsRequestEntityTooLargeError(err) ||
		errors.Is(err, ErrNamespaceNotAllowed) || schemaFault.MatchString(getAPIStatus(err).Message)
}

// IsDenied reports whether RBAC refused the request, rather than an admission check.
func IsDenied(err error) bool {
	return apierrors.IsForbidden(err) && strings.Contains(getAPIStatus(err).Message, " cannot ")
}

// IsImmutable reports whether a write was refused for a field that cannot change.
func IsImmutable(err error) bool {
	return apierrors.IsInvalid(err) && immutable.MatchString(getAPIStatus(err).Message)
}

// IsTransient reports whether the server gave no verdict.
func IsTransient(err error) bool {
	code := getAPIStatus(err).Code
	return !IsInvalidObject(err) && !IsRemovedVersion(err) && (code == 0 || code == http.StatusTooManyRequests || code >= http.StatusInternalServerError)
}

// IsRemovedVersion reports whether managedFields name a version that the CRD has dropped.
func IsRemovedVersion(err error) bool {
	return strings.Contains(getAPIStatus(err).Message, "invalid group/version")
}

// IsPrerequisiteMissing reports whether the object needs a namespace or a kind that is not there.
func IsPrerequisiteMissing(err error) bool {
	return errors.Is(err, ErrUnknownKind) || apierrors.IsNotFound(err)
}

// ListUnknownFields returns the fields that an apply was refused for, as the server writes them.
func ListUnknownFields(err error) []string {
	var paths []string
	if fault := schemaFault.FindStringSubmatch(getAPIStatus(err).Message); fault != nil {
		for _, match := range unknownField.FindAllStringSubmatch(fault[1], -1) {
			paths = append(paths, match[1])
		}
	}
	return paths
}

// ExplainError words a failed request for a person, with its remedy where one is
// known, and without the values that the server quotes.
func ExplainError(err error, secrets *redact.Secrets) string {
	s := getAPIStatus(err)
	if s.Code == 0 {
		// No server has seen the object.
		secrets = new(redact.Secrets)
	}
	if unknown := ListUnknownFields(err); len(unknown) > 0 {
		return fmt.Sprintf("the schema has no field %s; correct or remove it, or set the sync's validation to warn",
			secrets.CleanPath(strings.ReplaceAll(strings.Join(unknown, ", ")[1:], ", .", ", ")))
	}
	switch fault := schemaFault.FindStringSubmatch(s.Message); {
	case fault != nil && strings.Contains(fault[1], "duplicate entries"):
		return secrets.Clean(strings.TrimPrefix(fault[1], ".")) + "; keep one of them"
	case fault != nil:
		return secrets.Clean(strings.TrimPrefix(fault[1], ".")) + "; correct the type, and quote a string that looks like a number or a boolean"
	case apierrors.IsInvalid(err) && s.Details != nil && len(s.Details.Causes) > 0:
		return explainCauses(s.Details.Causes, secrets)
	case apierrors.IsNotFound(err) && s.Details != nil && s.Details.Kind == "namespaces":
		return fmt.Sprintf("the namespace %s does not exist; add it to Git, or create it", redact.SanitizeLine(s.Details.Name))
	case apierrors.IsNotFound(err):
		return "the server does not serve the kind at the moment; see that its CRD exists and is established"
	case IsDenied(err):
		return secrets.Clean(err.Error()) + "; grant that with RBAC"
	default:
		return secrets.Clean(err.Error())
	}
}

func explainCauses(causes []metav1.StatusCause, secrets *redact.Secrets) string {
	var parts []string
	remedy := ""
	for _, cause := range causes {
		if immutable.MatchString(cause.Message) {
			parts = append(parts, secrets.CleanPath(cause.Field)+" is immutable")
			remedy = `; rename the object, or annotate it trueup.dev/replace: "true"`
		} else {
			parts = append(parts, secrets.CleanPath(cause.Field)+": "+secrets.Clean(stripInvalidValue(cause.Message)))
		}
	}
	return strings.Join(parts, "; ") + remedy
}

// stripInvalidValue cuts all but a number or a boolean out of "Invalid value: VALUE: why".
func stripInvalidValue(message string) string {
	lead := quotedValue.FindString(message)
	rest := message[len(lead):]
	if lead == "" || rest == "" || !strings.ContainsAny(rest[:1], `"[{`) {
		return message
	}
	decoder := json.NewDecoder(strings.NewReader(rest))
	if decoder.Decode(new(json.RawMessage)) != nil {
		return strings.TrimSuffix(lead, ": ")
	}
	return strings.TrimSuffix(lead, ": ") + rest[decoder.InputOffset():]
}
