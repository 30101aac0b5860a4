package sandbox

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
)

// Cluster is etcd and kube-apiserver, and on request kube-controller-manager. It has no nodes.
type Cluster struct {
	// Kubeconfig is the file, and Config the same in memory, of an administrator.
	Kubeconfig string
	Config     *rest.Config
	Audit      *Audit

	dir, etcdAddress, address    string
	etcd, apiServer, controllers *Process
}

const auditPolicy = `apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
  - {level: None, users: [system:apiserver]}
  - level: Metadata
`

// StartCluster starts a control plane that keeps its files in dir.
func StartCluster(dir string) (c *Cluster, err error) {
	// Another process may take a free port before the server binds it.
	for attempt := range 3 {
		c = &Cluster{dir: filepath.Join(dir, fmt.Sprint("cluster-", attempt))}
		if err = c.start(); err == nil {
			return c, nil
		}
		c.Stop()
		if errors.Is(err, ErrNoProgram) {
			break
		}
	}
	return nil, err
}

func (c *Cluster) path(name string) string { return filepath.Join(c.dir, name) }

func (c *Cluster) start() (err error) {
	var peer string
	for _, address := range []*string{&c.etcdAddress, &peer, &c.address} {
		if *address, err = FindFreeAddress(); err != nil {
			return err
		}
	}
	if err := c.writeFiles(); err != nil {
		return err
	}
	c.etcd, err = c.run("etcd", "--data-dir", c.path("etcd"), "--unsafe-no-fsync", "--listen-peer-urls", "http://"+peer,
		"--listen-client-urls", "http://"+c.etcdAddress, "--advertise-client-urls", "http://"+c.etcdAddress)
	if err != nil {
		return err
	}
	return c.StartAPIServer()
}

func (c *Cluster) writeFiles() error {
	certificate, key, err := cert.GenerateSelfSignedCertKey("localhost", []net.IP{net.IPv4(127, 0, 0, 1)}, nil)
	if err != nil {
		return err
	}
	signingKey, err := keyutil.MakeEllipticPrivateKeyPEM()
	if err != nil {
		return err
	}
	c.Config = &rest.Config{Host: "https://" + c.address, BearerToken: rand.Text(), CAData: certificate, QPS: -1, WarningHandler: rest.NoWarnings{}}
	c.Kubeconfig, c.Audit = c.path("kubeconfig"), &Audit{file: c.path("audit.log")}

	err = os.MkdirAll(c.dir, 0o700)
	for name, content := range map[string][]byte{
		"server.crt": certificate, "server.key": key, "signing.key": signingKey, "audit.yaml": []byte(auditPolicy),
		"tokens.csv": []byte(c.Config.BearerToken + ",admin,admin,system:masters\n"),
	} {
		err = errors.Join(err, os.WriteFile(c.path(name), content, 0o600))
	}
	return errors.Join(err, WriteKubeconfig(c.Kubeconfig, c.Config))
}

// WriteKubeconfig writes a file with one context.
func WriteKubeconfig(file string, config *rest.Config) error {
	const name = "sandbox"
	return clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{name: {Server: config.Host, CertificateAuthorityData: config.CAData}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: {Token: config.BearerToken}},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name}},
		CurrentContext: name,
	}, file)
}

func (c *Cluster) run(name string, args ...string) (*Process, error) {
	program, err := FindProgram(name)
	if err != nil {
		return nil, err
	}
	return Start(c.path(name+".log"), nil, program, args...)
}

// StartAPIServer starts kube-apiserver, and waits until it is ready.
func (c *Cluster) StartAPIServer() (err error) {
	host, port, _ := net.SplitHostPort(c.address)
	c.apiServer, err = c.run("kube-apiserver",
		"--etcd-servers", "http://"+c.etcdAddress, "--bind-address", host, "--advertise-address", host, "--secure-port", port,
		"--endpoint-reconciler-type", "none", "--service-cluster-ip-range", "10.96.0.0/16", "--allow-privileged",
		"--tls-cert-file", c.path("server.crt"), "--tls-private-key-file", c.path("server.key"),
		"--token-auth-file", c.path("tokens.csv"), "--authorization-mode", "RBAC", "--service-account-issuer", "https://localhost",
		"--service-account-key-file", c.path("signing.key"), "--service-account-signing-key-file", c.path("signing.key"),
		"--audit-policy-file", c.path("audit.yaml"), "--audit-log-path", c.Audit.file, "--audit-log-maxsize", "100000")
	if err != nil {
		return err
	}
	core, err := corev1client.NewForConfig(c.Config)
	if err != nil {
		return err
	}
	err = wait.PollUntilContextTimeout(context.Background(), 100*time.Millisecond, 3*time.Minute, true, func(ctx context.Context) (bool, error) {
		for _, p := range []*Process{c.etcd, c.apiServer} {
			if p.HasExited() {
				return false, errors.New(p.lastWords())
			}
		}
		return core.RESTClient().Get().AbsPath("/readyz").Do(ctx).Error() == nil &&
			core.RESTClient().Get().AbsPath("/api/v1/namespaces/default").Do(ctx).Error() == nil, nil
	})
	if err != nil {
		return fmt.Errorf("start the control plane: %w", err)
	}
	return nil
}

// KillAPIServer ends kube-apiserver at once. etcd keeps its data.
func (c *Cluster) KillAPIServer() { c.apiServer.Stop(syscall.SIGKILL) }

// StartControllers starts kube-controller-manager.
func (c *Cluster) StartControllers() (err error) {
	c.controllers, err = c.run("kube-controller-manager", "--kubeconfig", c.Kubeconfig, "--secure-port", "0", "--leader-elect=false",
		"--service-account-private-key-file", c.path("signing.key"), "--root-ca-file", c.path("server.crt"),
		"--kube-api-qps", "200", "--kube-api-burst", "400", "--horizontal-pod-autoscaler-sync-period", "1s")
	return err
}

// Stop ends the control plane.
func (c *Cluster) Stop() {
	for _, p := range []*Process{c.controllers, c.apiServer, c.etcd} {
		p.Stop(syscall.SIGKILL)
	}
}

// RunKubectl runs kubectl as the administrator, with the given standard input.
func (c *Cluster) RunKubectl(ctx context.Context, stdin string, args ...string) (string, error) {
	program, err := FindProgram("kubectl")
	if err != nil {
		return "", err
	}
	command := exec.CommandContext(ctx, program, args...)
	command.Env = append(os.Environ(), "KUBECONFIG="+c.Kubeconfig, "KUBECACHEDIR="+c.path("kubectl"), "KUBERC=off")
	command.Stdin = strings.NewReader(stdin)
	return RunCommand(command)
}
