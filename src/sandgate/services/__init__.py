"""What runs beside a sandbox: throwaway services, task databases and the inner engine."""
