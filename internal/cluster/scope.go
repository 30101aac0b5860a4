package cluster

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/transport"
)

// ErrNamespaceNotAllowed is an object that lies outside the namespaces that the agent is limited to.
var ErrNamespaceNotAllowed = errors.New("the agent is limited to its namespaces")

// WithNamespaces returns a client that is limited to some namespaces. None stands for the whole cluster.
func (c *Client) WithNamespaces(namespaces []string) *Client {
	limited := *c
	limited.namespaces = namespaces
	return &limited
}

// Impersonate returns a client that impersonates a ServiceAccount.
func (c *Client) Impersonate(account types.NamespacedName) (*Client, error) {
	user := transport.ImpersonationConfig{UserName: "system:serviceaccount:" + account.Namespace + ":" + account.Name}
	other, err := c.withTransport(transport.NewImpersonatingRoundTripper(user, c.transport))
	if err == nil {
		other.impersonates = true
	}
	return other, err
}

// WithDryRun returns a client that asks what the named agent's writes would do, and can make none.
func (c *Client) WithDryRun(agent string) (*Client, error) {
	dry, err := c.withTransport(dryRunTransport{c.transport})
	if err == nil {
		dry.agent = agent
	}
	return dry, err
}

type dryRunTransport struct{ next http.RoundTripper }

func (d dryRunTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.Method != http.MethodGet && request.URL.Query().Get("dryRun") != metav1.DryRunAll {
		return nil, errors.New("this command must write nothing")
	}
	return d.next.RoundTrip(request)
}

// IsImpersonating reports whether the client acts as a ServiceAccount.
func (c *Client) IsImpersonating() bool { return c.impersonates }

// IsNamespaceScoped reports whether the client must make no cluster-wide request.
func (c *Client) IsNamespaceScoped() bool { return len(c.namespaces) > 0 }

// ListScopes returns the namespaces to list in order to see all that is in reach. "" is all of them.
func (c *Client) ListScopes() []string {
	if c.IsNamespaceScoped() {
		return c.namespaces
	}
	return []string{""}
}

// getWatchScope returns the namespace of the watch that covers an object. A
// ServiceAccount seldom has rights beyond its own namespaces.
func (c *Client) getWatchScope(namespace string) string {
	if c.IsNamespaceScoped() || c.impersonates {
		return namespace
	}
	return ""
}

func (c *Client) checkNamespace(resource Resource, namespace string) error {
	return CheckNamespaceAllowed(c.namespaces, resource.Namespaced, namespace)
}

// CheckNamespaceAllowed refuses an object that an agent with the given namespaces may not touch.
func CheckNamespaceAllowed(namespaces []string, namespaced bool, namespace string) error {
	switch have := strings.Join(namespaces, ", "); {
	case len(namespaces) == 0:
		return nil
	case !namespaced:
		return fmt.Errorf("%w (%s), and this kind is cluster-wide; take it out of the sync, and have an administrator create it", ErrNamespaceNotAllowed, have)
	case !slices.Contains(namespaces, namespace):
		return fmt.Errorf("%w (%s); set the object's or the sync's namespace to one of them, or add %s to namespaces", ErrNamespaceNotAllowed, have, namespace)
	}
	return nil
}

// CheckWriteAccess returns nil if the client may write objects of a kind in a
// namespace. It asks with a dry run on a name that nothing has, as an access
// review would be a cluster-wide request, and would not word the refusal.
func (c *Client) CheckWriteAccess(ctx context.Context, kind schema.GroupVersionKind, namespace string) error {
	resource, err := c.Mapper.Find(kind)
	if err != nil {
		// Its CRD may be about to come. The server authorizes before it routes.
		plural, _ := meta.UnsafeGuessKindToResource(kind)
		resource = Resource{GroupVersionKind: kind, Plural: plural.Resource, Namespaced: namespace != ""}
	}
	if err := c.checkNamespace(resource, namespace); err != nil {
		return err
	}
	_, err = sendRequest(ctx, c.newRequest(http.MethodPatch, resource, namespace).Name("trueup-access-check").
		SetHeader("Content-Type", string(types.JSONPatchType)).Param("dryRun", metav1.DryRunAll).Body([]byte("[]")))
	if apierrors.IsNotFound(err) {
		return nil
	}
	if IsDenied(err) {
		// The server begins with the made-up name.
		_, why, _ := strings.Cut(err.Error(), " is forbidden: ")
		return &apierrors.StatusError{ErrStatus: metav1.Status{Code: http.StatusForbidden, Reason: metav1.StatusReasonForbidden, Message: why}}
	}
	return err
}

// View is the cluster as one identity sees it.
type View struct {
	Client     *Client
	Cache      *Cache
	Values     *Values
	Dependents *Dependents
}
