"""What runs beside a sandbox: throwaway services and task databases."""
