// Package cluster talks to the API server: discovery, reads, writes and watches.
// Objects pass through as the server's JSON.
package cluster

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/discovery"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/trueup-dev/trueup/internal/redact"
)

// requestTimeout ends any request but a watch. The server's own limit is a minute.
const requestTimeout = 70 * time.Second

// Client is a connection to one cluster, as one agent.
type Client struct {
	// Core is for the agent's own ConfigMaps, Secret and events.
	Core   corev1client.CoreV1Interface
	Mapper *ResourceMapper
	// Host is the server's address, fit to show.
	Host string

	rest      rest.Interface
	leases    coordinationclient.LeasesGetter
	config    *rest.Config
	transport http.RoundTripper
	agent     string

	// namespaces are all that the client may touch, unless there are none.
	namespaces   []string
	impersonates bool
}

// Access says which cluster to use. The zero value is kubectl's own choice,
// and in a pod the pod's ServiceAccount.
type Access struct {
	Kubeconfig, Context string
}

// Connect prepares a client. It sends nothing yet.
func Connect(access Access, agent string) (*Client, error) {
	config, err := access.load()
	if err != nil {
		return nil, err
	}
	// The server's flow control sets the pace, and client-go honours its 429s.
	config.QPS = -1
	config.DisableCompression = true
	// The server takes the field manager of a plain write from here.
	config.UserAgent = agent + "/trueup"
	config.WarningHandler = rest.NoWarnings{}

	transport, err := rest.TransportFor(config)
	if err != nil {
		return nil, fmt.Errorf("use the kubeconfig's credentials: %w; check them with kubectl", err)
	}
	kinds, err := discovery.NewDiscoveryClientForConfigAndClient(config, &http.Client{Transport: transport, Timeout: requestTimeout})
	if err != nil {
		return nil, fmt.Errorf("connect to %s: %w", redact.MaskURLCredentials(config.Host), err)
	}
	c := &Client{Mapper: &ResourceMapper{discovery: kinds}, Host: redact.MaskURLCredentials(config.Host), config: config, agent: agent}
	return c.withTransport(transport)
}

// withTransport returns a copy of the client that uses another transport.
func (c *Client) withTransport(transport http.RoundTripper) (*Client, error) {
	bounded := &http.Client{Transport: transport, Timeout: requestTimeout}
	core, coreErr := corev1client.NewForConfigAndClient(c.config, bounded)
	leases, leasesErr := coordinationclient.NewForConfigAndClient(c.config, bounded)
	raw, rawErr := corev1client.NewForConfigAndClient(c.config, &http.Client{Transport: transport})
	if err := errors.Join(coreErr, leasesErr, rawErr); err != nil {
		return nil, fmt.Errorf("connect to %s: %w", c.Host, err)
	}
	other := *c
	other.Core, other.leases, other.rest, other.transport = core, leases, raw.RESTClient(), transport
	return &other, nil
}

func (a Access) kubeconfig() clientcmd.ClientConfig {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = a.Kubeconfig
	return clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{CurrentContext: a.Context})
}

// GetNamespace returns the one that kubectl would take for an object that is given none.
func (a Access) GetNamespace() string {
	// A kubeconfig that cannot be read fails in Connect.
	namespace, _, _ := a.kubeconfig().Namespace()
	return namespace
}

func (a Access) load() (*rest.Config, error) {
	config, err := a.kubeconfig().ClientConfig()
	switch {
	case clientcmd.IsEmptyConfig(err):
		return nil, errors.New("found no cluster to use; pass --kubeconfig or set KUBECONFIG to a file that has a current context, or run in a pod")
	case err != nil:
		// A parser's message may quote the file, and so a token.
		return nil, fmt.Errorf("load kubeconfig: %s; pass --kubeconfig and --context as you would to kubectl", new(redact.Secrets).Clean(err.Error()))
	}
	return config, nil
}

// ExplainAccessError adds the likely remedy to the failure of a first request. It returns nil for nil.
func (c *Client) ExplainAccessError(err error) error {
	switch request, unsent := errors.AsType[*url.Error](err); {
	case err == nil:
		return nil
	case unsent:
		return fmt.Errorf("cannot reach the API server at %s: %s; check that it is up, and that --kubeconfig and --context name the right cluster",
			c.Host, new(redact.Secrets).Clean(request.Err.Error()))
	case apierrors.IsUnauthorized(err):
		return fmt.Errorf("the API server at %s refuses the credentials; renew them, or check --kubeconfig and --context", c.Host)
	default:
		return errors.New(ExplainError(err, new(redact.Secrets)))
	}
}
